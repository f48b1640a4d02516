from tests.recovery.storm import Storm


def test_a_short_storm_duplicates_loses_and_breaks_nothing(postgres, tmp_path):
    storm = Storm(postgres, tmp_path, orders=90, seed=1)
    assert storm.run(seconds=120) == {"duplicates": 0, "lost tasks": 0, "lost effects": 0, "broken chains": 0}
    assert all(
        storm.tally[name]
        for name in (
            "workers killed",
            "single processes killed",
            "workers frozen",
            "queues emptied",
            "PostgreSQL restarts",
        )
    )
