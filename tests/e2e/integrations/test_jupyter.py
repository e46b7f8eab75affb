import contextlib

from jupyter_client import KernelManager

CELLS = [
    "from tasks_pkg import Pool\nSCALE = {scale}",
    "class Model:\n    def fit(self, x):\n        return x * SCALE",
    "def train(x):\n    return Model().fit(x)",
    "runs = Pool().sweep(train, x=[1, 2])\nruns.wait()",
    "print(runs.results(), [job.cached for job in runs], end='')",
]


def run_notebook(kernel, scale):
    client, shown = kernel.blocking_client(), []
    client.start_channels()
    with contextlib.ExitStack() as stack:
        stack.callback(client.stop_channels)
        client.wait_for_ready(60)
        for cell in CELLS:
            reply = client.execute_interactive(
                cell.format(scale=scale),
                output_hook=lambda message: shown.append(message["content"]),
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    assert any("<progress" in message.get("data", {}).get("text/html", "") for message in shown)
    return "".join(message["text"] for message in shown if message.get("name") == "stdout")


def test_a_notebooks_function_runs_and_hits_the_cache_after_a_restart(shared, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(shared.folder / "jupyter"))
    kernel = KernelManager(transport="ipc", ip=str(shared.folder / "kernel"))
    kernel.start_kernel()
    try:
        assert run_notebook(kernel, 10) == "[10, 20] [False, False]"
        kernel.restart_kernel()
        assert run_notebook(kernel, 10) == "[10, 20] [True, True]"
        assert run_notebook(kernel, 11) == "[11, 22] [False, False]"
    finally:
        kernel.shutdown_kernel(now=True)
