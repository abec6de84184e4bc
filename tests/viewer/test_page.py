"""The HTML page, in headless Chromium and in a Jupyter kernel."""

import csv
import html
import re
import signal

import pytest
from jupyter_client.manager import start_new_kernel

import qcade

TITLE = "<b>x</b> & </script><script>window.injected = true</script>"
# The page runs in an iframe as wide as a phone.
DRIVE_PAGE = """
const iframe = document.querySelector("iframe");
const sleep = () => new Promise(resolve => setTimeout(resolve, 20));
while (!(iframe.contentDocument.querySelector("video")?.readyState >= 2)) await sleep();
const page = iframe.contentDocument, $ = selector => page.querySelector(selector);
const video = $("video"), chart = $("#chart");
const readState = () => ({
  time: video.currentTime,
  step: +$(".status").textContent.match(/step (\\d+)/)[1],
  action: $(".action").textContent,
  q: [...page.querySelectorAll(".q")].map(cell => +cell.textContent.replace("−", "-")),
});
const movePointer = (type, fraction, buttons) => {
  const {left, width} = chart.getBoundingClientRect();
  const clientX = left + 34 + fraction * (width - 40);
  chart.dispatchEvent(new PointerEvent(type, {clientX, buttons}));
};
const result = {};
for (const selector of ["#next", "#next", "#next", "#previous"]) $(selector).click();
page.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
result.stepped = readState();
movePointer("pointermove", 0.5, 0);
result.hovered = readState();
movePointer("pointerdown", 0.25, 1);
while (video.seeking) await sleep();
result.scrubbed = readState();
$("#play").click();
while (readState().step < result.scrubbed.step + 3) await sleep();
return {
  ...result,
  texts: [page.title, $("h1").textContent, $(".label").textContent],
  injected: Boolean($("b") || iframe.contentWindow.injected),
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  requests: iframe.contentWindow.performance.getEntriesByType("resource").length,
};
"""


def test_page_in_chromium(get_agent, run_in_chromium, tmp_path):
    agent, trace = get_agent("pong"), tmp_path / "a.csv"
    page = qcade.record(
        agent, tmp_path / "a.html", seconds=4, title=TITLE, label=TITLE, trace=trace
    )
    assert not re.search(r"https?:|\bsrc=|\bhref=", page.path.read_text("utf-8"))
    container = f'<meta charset="utf-8"><div style="width:360px">{page._repr_html_()}</div>'
    result = run_in_chromium(container, DRIVE_PAGE)
    assert isinstance(result, dict), result
    assert result["texts"] == [TITLE] * 3
    assert (result["injected"], result["overflow"], result["requests"]) == (False, 0, 0)
    rows = list(csv.DictReader(trace.read_text().splitlines()))
    for name, step, frame in (("stepped", 3, 12), ("hovered", 30, 12), ("scrubbed", 15, 60)):
        state = result[name]
        assert (state["step"], int(state["time"] * 60)) == (step, frame)
        assert state["action"] == rows[step]["action_name"]
        expected = [float(rows[step][f"q_{action}"]) for action in agent.action_names]
        assert state["q"] == pytest.approx(expected, abs=6e-4)


def test_interrupted_page_is_written(scripted_agent, tmp_path):
    def interrupt(seconds):
        if seconds == 0.5:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match=r"a\.html"):
        qcade.record(scripted_agent, tmp_path / "a.html", size="160x160", on_frame=interrupt)
    assert '"frameCount": 30' in (tmp_path / "a.html").read_text("utf-8")


def test_watch_in_jupyter_kernel_displays_page(pong_model_path, no_display, tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)
    messages = []
    code = f"import qcade; qcade.watch({str(pong_model_path)!r}, seconds=1, title='<b>x</b>')"
    try:
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    (output,) = [
        item["content"] for item in messages if item["msg_type"] in ("display_data", "stream")
    ]
    page = html.unescape(
        re.fullmatch(r'<iframe .*?srcdoc="([^"]*)"></iframe>', output["data"]["text/html"])[1]
    )
    assert "<h1>&lt;b&gt;x&lt;/b&gt;</h1>" in page and '"frameCount": 60' in page
    assert list(tmp_path.iterdir()) == []
