import stat

import httpx
from django.db import connection, transaction

from agentflow import engine
from agentflow.accounts.tokens import issue_token
from agentflow.ops import backups
from agentflow.ops.command import RESTORING
from agentflow.records.verify import verify
from tests.ops.test_commands import refusal
from tests.support.processes import agentflow, until
from tests.support.shop import Shop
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


def test_a_task_that_is_started_again_after_a_restore_has_the_same_keys(flows):
    shop = Shop()
    for _ in range(2):
        with transaction.atomic():
            flows.start("flow", thread_id="order-7")
            transaction.set_rollback(True)
    flows.start("flow", thread_id="order-8")
    assert (len(shop.log), len(shop.keys)) == (9, 6)


def test_a_restored_request_is_not_claimed_until_an_operator_says(api, cast):
    def approved(key):
        made = api(cast.agent, "/approvals", {"key": key, "title": "t", "subject": {}}).json()
        api(
            cast.approver,
            f"/approvals/{made['id']}/decisions",
            {"decision": "approve", "digest": made["digest"]},
        )
        return f"/approvals/{made['id']}/claim"

    old = approved("old")
    assert backups.pause_effects() == ["outside_claims"]
    assert (
        "restored backup" in api(cast.agent, old, {}).json()["detail"],
        api(cast.agent, approved("new"), {}).status_code,
    ) == (True, 200)
    engine.resume("outside_claims", reason="The agent has not acted on it.")
    assert api(cast.agent, old, {}).status_code == 200


def test_no_worker_starts_on_a_restore_that_was_cut_short(database):
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {RESTORING} ()")
        result = agentflow("worker")
        cursor.execute(f"DROP TABLE {RESTORING}")
    assert "has not finished" in refusal(result)
