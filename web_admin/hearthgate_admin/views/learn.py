"""The Learn page: clustering recent pictures, naming custom categories, and training them.

The page calls a cluster a "group", an allow category "fine", and a block category "unwanted".
"""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from hearthgate.errors import UserError
from hearthgate.learning.jobs import MAX_CLUSTERS, LearningJob, legacy_version, run_job
from hearthgate.operations.learning import describe_clusters
from hearthgate.store.learning.categories import describe_categories, name_cluster, remove_category, widen
from hearthgate.store.learning.trainings import last_training, roll_back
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

    @property
    def is_busy(self) -> bool:
        return bool(self._job and not self._job.done())

    def take_failure(self) -> str | None:
        """Return why the last job failed, if it has ended and did fail. A failure is returned only once."""
        if not (self._job and self._job.done()):
            return None
        error = self._job.exception()
        self._job = None
        return str(error) if error else None

    def run(self, context: RequestContext, job: LearningJob, **options: object) -> Redirect:
        """Start a job, and wait briefly for it. Raises `UserError` if another is running."""
        if self.is_busy:
            raise UserError("The box is still working on the last request.")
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
    return Page(
        "learn.html",
        {
            "unable": None,
            "is_set_up": has_embedder(context.state_dir),
            "busy": _jobs.is_busy,
            "failure": _jobs.take_failure(),
            "clusters": describe_clusters(context.state_dir),
            "max_clusters": MAX_CLUSTERS,
            "categories": describe_categories(context.db, model),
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
    if action == "remove":
        remove_category(context.db, context.text("name"))
    else:
        widen(context.db, context.text("name"), action == "widen")
    return Redirect("Saved. Train to put it in force.")


@post("/learn/rollback")
def rollback(context: RequestContext) -> Redirect:
    roll_back(context.db)
    return Redirect("The last training is undone.")
