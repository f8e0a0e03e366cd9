"""The Learn page: clustering recent pictures, naming custom categories, and training them.

The page calls a cluster a "group", an allow category "fine", and a block category "unwanted".
"""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from hearthgate.errors import UserError
from hearthgate.learning.jobs import MAX_CLUSTERS, LearningJob, legacy_version, run_job
from hearthgate.operations.learning import describe_clusters
from hearthgate.store.learning.categories import describe_categories, name_cluster, remove_category, widen
from hearthgate.store.learning.trainings import category_states, last_training, roll_back
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_models.embedder import has_embedder
from hearthgate_models.errors import ModelError

# A view waits this long for its job, and then leaves it running, since all views share one thread.
WAIT_SECONDS = 4


class _JobRunner:
    """Runs one learning job at a time, off the views' thread."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "learning")
        self._job: Future[Any] | None = None
        self._kind: LearningJob | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._job and not self._job.done())

    def take_outcome(self) -> tuple[LearningJob | None, str | None]:
        """Return the last job if it has succeeded, and why not if it has failed. Each is returned once."""
        if not (self._job and self._job.done()):
            return None, None
        error = self._job.exception()
        self._job = None
        return (None, str(error)) if error else (self._kind, None)

    def run(self, context: RequestContext, job: LearningJob, **options: object) -> Redirect:
        """Start a job, and wait briefly for it. Raises `UserError` if another is running."""
        if self.is_busy:
            raise UserError("The box is still working on the last request.")
        self._kind = job
        self._job = self._thread.submit(run_job, context.state_dir, job, **options)
        wait([self._job], WAIT_SECONDS)
        return Redirect(go_to="/learn")


_jobs = _JobRunner()


@get("/learn")
def learn(context: RequestContext) -> Page:
    try:
        model = legacy_version(context.state_dir)
    except ModelError as error:
        return Page("learn.html", {"unable": str(error)})
    # This is read first, so that a job which ends meanwhile is still reported, by the next load.
    busy = _jobs.is_busy
    finished, failure = (None, None) if busy else _jobs.take_outcome()
    return Page(
        "learn.html",
        {
            "unable": None,
            "is_set_up": has_embedder(context.state_dir),
            "busy": busy,
            "failure": failure,
            "just_set_up": finished is LearningJob.SET_UP,
            "clusters": describe_clusters(context.state_dir),
            "max_clusters": MAX_CLUSTERS,
            "categories": describe_categories(context.db, model),
            "states": category_states(context.db, model),
            "training": last_training(context.db, model),
        },
    )


@post("/learn/setup")
def set_up(context: RequestContext) -> Redirect:
    return _jobs.run(context, LearningJob.SET_UP)


@post("/learn/cluster")
def cluster(context: RequestContext) -> Redirect:
    return _jobs.run(context, LearningJob.CLUSTER, count=context.number("count"))


@post("/learn/train")
def train(context: RequestContext) -> Redirect:
    return _jobs.run(context, LearningJob.TRAIN)


@post("/learn/mark")
def mark(context: RequestContext) -> Redirect:
    """Make a cluster a category: fine on its own sites, fine everywhere, or unwanted everywhere."""
    kind = context.one_of("kind", "fine", "everywhere", "unwanted")
    number = context.number("cluster") or 0
    name = context.text("name")
    name_cluster(context.db, number, name, unwanted=kind == "unwanted", everywhere=kind != "fine")
    return Redirect(f"{name} is saved. Train to put it in force.")


@post("/learn/category")
def change_category(context: RequestContext) -> Redirect:
    action = context.one_of("action", "widen", "narrow", "remove")
    name = context.text("name")
    if action == "remove":
        remove_category(context.db, name)
        if name in category_states(context.db, legacy_version(context.state_dir)):
            return Redirect(f"{name} is removed, but still acts until you train.")
        return Redirect(f"{name} is removed.")
    widen(context.db, name, action == "widen")
    return Redirect("Saved. Train to put it in force.")


@post("/learn/rollback")
def rollback(context: RequestContext) -> Redirect:
    roll_back(context.db)
    return Redirect("The last training is undone.")
