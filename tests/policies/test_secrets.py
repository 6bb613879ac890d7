"""Secret arguments stay out of events, requests and grants, however a schema declares them."""

from dataclasses import dataclass

import pytest
from langchain_core.tools import StructuredTool
from pydantic import AliasChoices, Field, Secret, SecretStr, create_model, v1
from typing_extensions import TypedDict

from langgraph_approval import DecisionError, Gate, Rule, SetupError, grants
from langgraph_approval.testing import call
from tests.policies.conftest import BOB, payments
from tests.rig import Rig


@dataclass
class InDataclass:
    word: SecretStr


class InTypedDict(TypedDict):
    word: SecretStr | None


class Old(v1.BaseModel):
    word: v1.SecretStr


def login(schema, ran):
    return StructuredTool(name="login", description="Log in.", args_schema=schema, func=lambda **args: ran.append(args))


def model(**fields):
    return create_model("Args", **fields)


@pytest.mark.parametrize(
    ("schema", "args", "secret"),
    [
        (model(auth=InDataclass), {"auth": {"word": "hunter2"}}, ()),
        (model(auth=list[InTypedDict]), {"auth": [{"word": "hunter2"}]}, ()),
        (model(word=(SecretStr, Field(validation_alias=AliasChoices("a", "b")))), {"b": "hunter2"}, ()),
        (model(word=Secret[str]), {"word": "hunter2"}, ()),
        (Old, {"word": "hunter2"}, ()),
        (model(api_key=(str, Field(alias="apiKey"))), {"apiKey": "hunter2"}, "apiKey"),
        (model(api_key=(str, Field(alias="apiKey"))), {"apiKey": "hunter2"}, "api_key"),
        ({"type": "object", "properties": {"word": {"type": "string", "format": "password"}}}, {"word": "hunter2"}, ()),
        (model(word=str), {"word": "hunter2" * 100}, "word"),
    ],
)
def test_no_event_or_grant_holds_the_secret(schema, args, secret):
    def quotes(call):
        raise ValueError(f"Cannot judge {call.args}")

    heard, rig = [], Rig("middleware")
    gate = Gate(tools={"login": Rule("ask", allow_if=quotes, secret=secret)}, on_event=heard.append)
    [request] = rig.make([call("login", **args)], gate, [login(schema, rig.ran)]).say()
    rig.send(request.approve(remember="same_arguments"))
    assert len(rig.ran) == 1 and "[secret]" in str(heard[0].args)
    assert "hunter2" not in repr([heard, grants(rig.result)])


def test_a_misspelt_secret_is_an_error():
    with pytest.raises(SetupError, match="Did you mean 'password'"):
        Gate(tools={"login": Rule(secret="pasword")}).check([login(model(password=str), [])])


def test_an_edit_never_gives_an_item_another_items_secret(desk):
    hosts = [{"host": name, "word": f"{name}-secret"} for name in ("prod", "vendor", "test")]
    options = {
        "rig_options": {"tools": [login(model(hosts=list[dict]), desk.rig.ran)]},
        "tools": {"login": Rule(secret="word")},
    }
    desk.open(payments(tools="login"), script=[call("login", hosts=hosts)] * 2, **options).ask()
    [request] = desk.pending()
    prod, vendor, test = request.args["hosts"]
    with pytest.raises(DecisionError, match="which item"):
        desk.edit(request.id, {"hosts": [vendor | {"host": "other"}]}, by=BOB)
    desk.edit(request.id, {"hosts": [test, vendor]}, by=BOB)
    desk.edit(desk.pending()[0].id, {"hosts": [prod, vendor | {"port": 1}, test]}, by=BOB)
    assert desk.rig.ran == [{"hosts": [hosts[2], hosts[1]]}, {"hosts": [hosts[0], hosts[1] | {"port": 1}, hosts[2]]}]
