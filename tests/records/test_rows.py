import pytest
from django.apps import apps
from django.db.models import DEFERRED, Model
from django.db.models.functions import Length

from agentflow import engine
from agentflow.records.models import Task
from agentflow.records.prepared import Prepared
from agentflow.records.rows import Row
from tests.support.tables import publish


def by_django(model, *values, **named):
    Model.__init__(row := model.__new__(model), *values, **named)
    return row


def fields(row):
    return {name: value for name, value in vars(row).items() if name != "_state"}


@pytest.mark.parametrize("model", [model for model in apps.get_models() if issubclass(model, Row)])
def test_a_row_is_made_as_django_would_make_it(model):
    count = len(model._meta.concrete_fields)
    for values, named in [
        ((), {"id": 5}),
        (range(count), {}),
        ([1, *[DEFERRED] * (count - 1)], {}),
        ([1], {}),
    ]:
        assert fields(model(*values, **named)) == fields(by_django(model, *values, **named))
    with pytest.raises(TypeError, match="no_such_field"):
        model(no_such_field=1)


def test_rows_share_no_default():
    one, other = Task(), Task()
    assert (one.pk != other.pk, one.grants is not other.grants, one._state is not other._state) == (True,) * 3


def test_a_prepared_query_gives_the_rows_that_the_orm_gives(database):
    """It leans on Django's SQL compiler, which is no public API."""
    publish("INIT | task_received | | | W\nW | go | | | @completed")
    engine.start("flow", {"a": 1}, budget=3)

    def tasks():
        return Task.objects.filter(status="waiting").annotate(length=Length("thread_id"))

    found, expected = ({**vars(each), "_state": None} for each in (Prepared(tasks).first(), tasks().get()))
    assert found == expected
