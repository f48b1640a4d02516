import stat

import httpx

from agentflow import engine
from agentflow.accounts.tokens import issue_token
from agentflow.records.verify import verify
from tests.ops.test_commands import refusal
from tests.support.processes import agentflow, until
from tests.support.tables import one_step


def test_a_restored_backup_is_whole_and_repeats_no_effect_until_an_operator_says(
    cast, provider, provider_actions, spawn, tmp_path
):
    one_step("charge")
    engine.start("flow", {"url": provider.url}, thread_id="t")
    headers, file, home = (
        {"Authorization": f"Bearer {issue_token(cast.operator)}"},
        tmp_path / "é a.dump",
        tmp_path / "new",
    )
    assert "secret key is not in it" in agentflow("backup", file).stdout
    assert (stat.S_IMODE(file.stat().st_mode), list(tmp_path.iterdir())) == (0o600, [file])
    assert "exists already" in refusal(agentflow("backup", file))

    (cut := tmp_path / "cut.dump").write_bytes(file.read_bytes()[:-2000])
    assert "Nothing was changed" in refusal(agentflow("restore", cut, home=home))
    assert "not a file that" in refusal(agentflow("restore", __file__, home=home))
    assert "are paused: charge." in agentflow("restore", file, home=home).stdout
    assert "not empty" in refusal(agentflow("restore", file, home=home))

    up = spawn("up", "--port", 0, home=home, actions="tests.support.provider_actions").ready()
    assert f"{verify().checkpoints} checkpoints" in agentflow("verify", home=home).stdout
    with httpx.Client(base_url=f"{up.url}/api/v1", headers=headers, trust_env=False) as api:
        assert (api.get("/tasks/t").json()["status"], provider.requests) == ("queued", [])
        api.post(
            "/actions/charge/resume", json={"reason": "The provider has no such charge."}
        ).raise_for_status()
        until(lambda: api.get("/tasks/t").json()["status"] == "completed")
    assert len(provider.requests) == 1
