"""The demo's page, and the routes that its script calls. Those are private to the page."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import JSONResponse

from openlsh._base.figures import figure
from openlsh._io.sources.base import TokenRefusedError, sample_posts
from openlsh._io.sources.bluesky import BlueskySource
from openlsh._io.sources.live import Source
from openlsh._io.sources.x import XSource
from openlsh._io.sources.x_limits import DailyCap
from openlsh._web import memory
from openlsh._web.duplicates import duplicates, groups_csv
from openlsh._web.oauth import ProviderRefusedError
from openlsh._web.runs import LIVE_POSTS, PaidPostsError, Run, RunSlot
from openlsh._web.site import Anybody, Member, Upload, Visitor, render
from openlsh._web.uploads import FORMATS, MOST_DOCUMENTS, read_upload

router = APIRouter(include_in_schema=False)
After = Annotated[int, Query(ge=0)]  # The number of the last post that the page has.
Threshold = Annotated[float, Query(ge=0.5, le=1)]
# The threshold that the page shows. Another tab may have changed the run's since.
ShownThreshold = Annotated[float | None, Query(ge=0.5, le=1)]
FieldName = Annotated[str, Query(max_length=1000)]
_TITLES = {"x": "Tweets from X", "bluesky": "Posts from Bluesky", "sample": "Made-up sample posts"}


@router.api_route("/", methods=["GET", "HEAD"])
@memory.job()
def home(visitor: Anybody) -> Response:
    member = visitor.may_use_demo
    return visitor.page(
        "demo.html",
        run=_slot(visitor).latest() if member else None,
        x_ready=member and _reads_x(visitor),
        x_left=_x_left(visitor) if member and visitor.site.config.has_x else None,
        live_posts=LIVE_POSTS,
        most_documents=MOST_DOCUMENTS,
        formats=FORMATS,
    )


@router.post("/demo/runs", response_model=None)
@memory.job()
def start(
    visitor: Member,
    body: Upload,
    source: Literal["x", "bluesky", "file", "sample"],
    threshold: Threshold = 0.8,
    name: Annotated[str, Query(max_length=255)] = "upload",
    text: FieldName = "",
    id: FieldName = "",
    sheet: FieldName = "",
    format: str = "",
    discard: str = "",
) -> dict[str, Any] | Response:
    """Replace the visitor's run. From `name` to `format`, the options describe an uploaded file.

    If the last run was paid for, the answer is 409, with the `discard` that consents to its loss.
    """
    run = Run(source=source, title=_TITLES.get(source, name), threshold=threshold)
    if source == "x" and not _reads_x(visitor):
        raise HTTPException(409, "Twitter/X is not connected. Reload this page, and connect it.")
    if source == "sample":
        run.notice = "These posts are made up for the demo. No real person wrote them."
        run.enqueue(sample_posts())
    if source == "file":
        file = read_upload(body, name, text=text, id=id, sheet=sheet, format=format)
        run.shingle, run.notice, run.sheets = file["shingle"], file["notice"], file["sheets"]
        run.without_id = set(file["without_id"])
        run.enqueue([(key, text) for key, text in file["posts"]], more=file["more"])
    try:
        _slot(visitor).start(run, discard=discard)
    except PaidPostsError as error:
        return JSONResponse({"detail": str(error), "discard": error.run.id}, 409)
    return run.view(0)


@router.get("/demo/runs/{run_id}")
@memory.job()
def show(visitor: Member, run_id: str, after: After = 0) -> dict[str, Any]:
    return _slot(visitor).get(run_id).view(after)


@router.post("/demo/runs/{run_id}/step")
@memory.job()
def step(visitor: Member, run_id: str, after: After = 0) -> dict[str, Any]:
    run = _slot(visitor).step(run_id, partial(_open_source, visitor))
    if run.state == "disconnected":
        visitor.session.change(lambda entries: entries.pop("x", None))
    return run.view(after) | ({"x_left": _x_left(visitor)} if run.source == "x" else {})


@router.post("/demo/runs/{run_id}/threshold")
@memory.job()
def set_threshold(visitor: Member, run_id: str, threshold: Threshold) -> dict[str, Any]:
    return _slot(visitor).set_threshold(run_id, threshold).view(0)


@router.get("/demo/runs/{run_id}/duplicates")
@memory.job()
def results(visitor: Member, run_id: str, threshold: ShownThreshold = None) -> Response:
    run = _run_as_shown(visitor, run_id, threshold)
    identical, groups = duplicates(run)
    return render("duplicates.html", run=run, identical=identical, groups=groups, figure=figure)


@router.get("/demo/runs/{run_id}/groups.csv")
@memory.job()
def download(visitor: Member, run_id: str, threshold: ShownThreshold = None) -> Response:
    run = _run_as_shown(visitor, run_id, threshold)
    headers = {"Content-Disposition": 'attachment; filename="groups.csv"'}
    return Response(groups_csv(run), media_type="text/csv", headers=headers)


def _run_as_shown(visitor: Visitor, run_id: str, threshold: float | None) -> Run:
    """Return the run with the page's threshold, which is not stored."""
    run = _slot(visitor).get(run_id)
    run.threshold = threshold or run.threshold
    return run


def _slot(visitor: Visitor) -> RunSlot:
    return RunSlot(visitor.site.store, visitor.owner)


def _x_left(visitor: Visitor) -> int:
    return DailyCap(visitor.site.store, visitor.site.config.x.daily_posts).left()


def _reads_x(visitor: Visitor) -> bool:
    """Return whether X is ready. With only the app's own token, there is nothing to connect."""
    return "x" in visitor.session.entries if visitor.site.x else visitor.site.config.has_x


def _open_source(visitor: Visitor, name: str) -> Source:
    """Return the live source of that name. A token for X that is expiring is renewed."""
    site, session = visitor.site, visitor.session
    if name == "bluesky":
        return BlueskySource()
    if not _reads_x(visitor):
        raise TokenRefusedError("Twitter/X is not connected. Connect it, and continue.")
    if not site.x:
        return XSource(site.config.x, site.store)
    try:
        grant = site.x.renewed(session.entries["x"])
    except ProviderRefusedError:
        raise TokenRefusedError("X has ended the connection. Connect again to continue.") from None

    def keep(entries: dict[str, Any]) -> None:
        if "x" in entries:  # The visitor may have disconnected meanwhile.
            entries["x"] = grant

    if grant != session.entries["x"]:
        session.change(keep)
    return XSource(site.config.x, site.store, grant["access_token"])
