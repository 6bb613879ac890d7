"""A real JupyterLab on a free loopback port, with one notebook open in a browser page."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import nbformat

from tests.postgres import free_port

ROOT = Path(__file__).parents[2]
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
RUN = """async (source) => {
  const panel = jupyterapp.shell.currentWidget;
  panel.content.activeCellIndex = 0;
  panel.content.activeCell.model.sharedModel.setSource(source);
  await jupyterapp.commands.execute("notebook:run-cell");
  return panel.content.activeCell.model.outputs.toJSON();
}"""


def jupyter_environment(folder):
    """Keeps the developer's own settings and kernels out."""
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "APPROVAL_TOKEN_DIR")
    return {name: str(folder / f".{name}") for name in names}


class Lab:
    def __init__(self, page):
        self.page = page
        self.output = page.locator(".jp-Notebook .jp-OutputArea").first

    def run(self, source):
        """Run this as the notebook's only cell."""
        errors = [each for each in self.page.evaluate(RUN, source) if each["output_type"] == "error"]
        assert not errors, "\n".join(errors[0]["traceback"])
        return self.output

    def button(self, name):
        return self.output.get_by_role("button", name=name, exact=True)

    def say(self, text="Go."):
        self.output.get_by_label("Message", exact=True).fill(text)
        self.button("Send").click()


@contextmanager
def running_lab(browser, folder, **page_options):
    environment = os.environ | jupyter_environment(folder) | {"PYTHONPATH": str(ROOT)}
    for name, values in SETTINGS.items():
        path = Path(environment["JUPYTER_CONFIG_DIR"], f"lab/user-settings/@jupyterlab/{name}.jupyterlab-settings")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel), folder / "a.ipynb")
    port, token = free_port(), secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--expose-app-in-browser", *OFFLINE]
    with open(folder / "lab.log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment | {"JUPYTER_TOKEN": token}, stderr=log)
    try:
        while True:
            assert server.poll() is None, (folder / "lab.log").read_text()
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/api", trust_env=False, verify=False)
                break
            time.sleep(0.1)
        with browser.new_context(viewport={"width": 1300, "height": 1300}, **page_options) as context:
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token={token}")
            ready = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            page.wait_for_function(ready, timeout=90_000)
            yield Lab(page)
    finally:
        server.terminate()
        server.wait()
