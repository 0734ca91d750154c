from plurule_spark.build.stages import images
from plurule_spark.demo.sample import draw
from plurule_spark.schema.reddit import UNNAMED_IMAGE
from tests.rows import pair, submission
from tests.servers import serving


def test_a_pair_that_lacks_an_image_is_dropped_and_force_asks_again_only_for_those(run_stage):
    replies = {"/ok": draw("loaf"), "/gone": (404, b""), "/busy": (429, b"", {"retry-after": "0"})}
    with serving(lambda request: replies[request.path]) as server:
        posts = [submission(path[1:], image_urls=[server.url + path]) for path in replies] + [submission("none")]
        given = {"pairs": [pair(post.id, post.id) for post in posts], "submissions": posts}
        found = run_stage(images.STAGE, {"images.allow_private_addresses": True}, **given)
        reasons = {name: row.drop_reason for name, row in found.items()}
        assert reasons == {"ok": None, "none": None, "gone": "image_gone", "busy": "image_try_later"}
        assert (found["ok"].images[0].name, found["none"].images) == ("ok_1.png", []) and run_stage.notes["to_retry"]

        server.seen.clear()
        replies |= dict.fromkeys(replies, draw("hills"))
        again = run_stage(images.STAGE, {"images.allow_private_addresses": True}, force=True, **given)
    assert sorted(request.path for request in server.seen) == ["/busy", "/gone"]
    assert again["ok"] == found["ok"] and not any(row.drop_reason for row in again.values())
    assert "to_retry" not in run_stage.notes


def test_an_image_that_the_dump_cannot_name_is_missing(run_stage):
    found = run_stage(images.STAGE, pairs=[pair("m1")], submissions=[submission(image_urls=[UNNAMED_IMAGE])])
    assert found["m1"].drop_reason == "image_unnamed"
