import pytest

from fleet.loop.history import History
from fleet.types.images import MAX_IMAGE_BYTES
from fleet.types.messages import Reply, ToolCall, ToolResult, ToolResults, images_in
from tests.support.files import write
from tests.support.images import JPEG, PIXEL, PNG
from tests.support.in_process import start
from tests.support.server import Http, call
from tests.support.team import endings, part, turns

READ = [call("read_file", path="shot.png")]
# The words of llama.cpp, OpenRouter, vLLM and DeepSeek.
REFUSALS = [
    (500, "image input is not supported - hint: you may need to provide the mmproj"),
    (404, "No endpoints found that support image input"),
    (400, "scripted is not a multimodal model"),
    (400, "unknown variant `image_url`, expected `text`"),
]


def shown(seen):
    parts = [part for each in seen.messages if isinstance(each["content"], list) for part in each["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def text_only(script, status=400, words="this model does not support image input"):
    return lambda seen: Http(status, {"error": {"message": words}}) if shown(seen) else script(seen)


@pytest.fixture
def seeing(team):
    """A team whose grader does not mind a prompt in parts."""
    write(team.workspace, {"shot.png": PNG, "photo": JPEG, "huge.png": PNG + bytes(MAX_IMAGE_BYTES)})
    team.agent("writer", rubric={"checks": [{"contains": "good"}]})
    return team


def test_read_file_shows_an_image_after_all_the_results_of_its_turn(seeing):
    calls = [call("read_file", path=name) for name in ("shot.png", "photo", "huge.png")]
    seeing.agent("writer", turns(calls, "good work"), tools=["read_file"])
    assert start(seeing, "writer")["status"] == "done"
    last = seeing.seen("writer")[1]
    assert [each["role"] for each in last.messages[3:]] == ["tool", "tool", "tool", "user"]
    png, jpeg = shown(last)
    assert png == f"data:image/png;base64,{PIXEL.data}" and jpeg.startswith("data:image/jpeg;")
    assert "Scale it down" in last.results[2]


@pytest.mark.parametrize(("status", "words"), REFUSALS)
def test_a_model_that_refuses_an_image_gets_a_tool_error_and_goes_on(seeing, status, words):
    seeing.agent("writer", text_only(turns(READ, READ, "good work"), status, words), tools=["read_file"])
    assert start(seeing, "writer")["status"] == "done"
    assert sum(bool(shown(seen)) for seen in seeing.seen("writer")) <= 3
    for result in seeing.seen("writer")[-1].results:
        assert "cannot see shot.png" in result and "does not take images" in result


def test_a_model_marked_as_text_only_is_sent_no_image(seeing):
    seeing.settings(model={"images": False})
    seeing.agent("writer", turns(READ, "good work"), tools=["read_file"])
    start(seeing, "writer")
    assert not any(map(shown, seeing.server.seen)) and "cannot see" in seeing.seen("writer")[1].results[0]


def test_an_attachment_reaches_every_model_and_outlives_its_file(seeing):
    seeing.plans(part("a", "writer", "Describe it."))
    seeing.scripts["writer"] = "poor work"
    assert endings(seeing.run("--attach", "shot.png").json) == {"a": "failed_grading"}
    (seeing.workspace / "shot.png").unlink()
    seeing.scripts["writer"] = "good work"
    assert seeing.fleet("parked", "retry", "--all").code == 0
    assert seeing.seen("orchestrator") and all(len(shown(seen)) == 1 for seen in seeing.server.seen)


def test_a_planner_may_do_without_an_attachment_but_a_worker_may_not(seeing):
    seeing.plans(part("a", "writer", "Describe it."))
    plan = seeing.scripts["orchestrator"]
    seeing.scripts["orchestrator"] = text_only(lambda _: plan)
    [parked] = start(seeing, attachments=(PIXEL,))["parts"]
    assert "You cannot see shot.png" in seeing.seen("orchestrator")[-1].text
    assert parked["reason"] == "model_error" and "cannot be shown the attached images" in parked["detail"]
    assert not seeing.seen("writer")


@pytest.mark.parametrize(
    ("file", "said"),
    [("gone.png", "No such file"), (".", "not a PNG or JPEG"), ("huge.png", "Scale"), ("photo", "no images")],
)
def test_an_attachment_that_cannot_be_shown_is_refused_before_the_run(seeing, file, said):
    seeing.settings(model={"images": False})
    ran = seeing.run("--attach", file)
    assert ran.code == 2 and said in ran.err and not seeing.server.seen


def test_a_full_history_drops_old_images_and_keeps_the_attachment_and_the_latest():
    history = History("task", 20_000, (PIXEL,))
    for _ in range(10):
        result = ToolResult("1", "read_file", "shown", images=(PIXEL,))
        history.add(Reply(calls=(ToolCall("1", "read_file", {}),)), ToolResults((result,)))
        assert history.size <= 20_000 and images_in(history.messages[0]) and images_in(history.messages[-1])
    assert "left out to save room" in history.messages[2].results[0].content
