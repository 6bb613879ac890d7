"""An agent that works on real files in a temporary folder, with you between it and the disk.

python examples/quickstart.py                        a scripted model, so no key is needed
python examples/quickstart.py --model provider:name  a real one
printf 'y\\nn\\n' | python examples/quickstart.py      answers piped in
"""

import argparse
import tempfile
from pathlib import Path

from langchain.agents import create_agent
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import ApprovalMiddleware, Event, Gate, run_in_terminal
from langgraph_approval.testing import ScriptedModel, call

TASK = "Read todo.txt. Write 'milk' to list.txt, twice. Then change it to 'milk, eggs', and delete todo.txt."

SCRIPT = [
    call("read_file", name="todo.txt"),  # allowed
    call("write_file", name="list.txt", text="milk"),  # asked
    call("write_file", name="list.txt", text="milk"),  # the same arguments: not asked again, if you approved
    call("write_file", name="list.txt", text="milk, eggs"),  # changed, so asked
    call("delete_file", name="todo.txt"),  # hidden from the model, and refused if it tries anyway
    "That is all I can do.",
]


def file_tools(folder: Path) -> list:
    def inside(name: str) -> Path:
        return folder / Path(name).name

    @tool
    def read_file(name: str) -> str:
        """Read a file."""
        return inside(name).read_text("utf-8") if inside(name).is_file() else "There is no such file."

    @tool
    def write_file(name: str, text: str) -> str:
        """Write a file."""
        inside(name).write_text(text, "utf-8")
        return "Written."

    @tool
    def delete_file(name: str) -> str:
        """Delete a file."""
        inside(name).unlink(missing_ok=True)
        return "Deleted."

    return [read_file, write_file, delete_file]


def narrate(event: Event) -> None:
    if event.action in ("run", "refuse"):
        print(f"\n{'Ran without asking' if event.action == 'run' else 'Refused'}: {event.tool!r}. {event.reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="provider:name. It needs that provider's LangChain package and key.")
    model = parser.parse_args().model or ScriptedModel(SCRIPT)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "todo.txt").write_text("Make a shopping list.")
        tools = file_tools(folder)

        gate = Gate(
            tools={"read_file": "allow", "write_file": "ask", "delete_file": "disabled"},
            mode="allow_same_arguments",
            on_event=narrate,
        )
        agent = create_agent(model, tools, middleware=[ApprovalMiddleware(gate)], checkpointer=InMemorySaver())

        print(f"Task: {TASK}\nThe model is offered: {', '.join(each.name for each in gate.visible(tools))}")
        run_in_terminal(agent, {"messages": [("user", TASK)]}, {"configurable": {"thread_id": "1"}})

        print("\nOn disk now:")
        for path in sorted(folder.iterdir()):
            print(f"  {path.name!r}: {path.read_text('utf-8')!r}")


if __name__ == "__main__":
    main()
