from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from hearthgate.errors import UserError
from hearthgate.learning.jobs import MAX_CLUSTERS, learning_model, run_job
from hearthgate.operations.learning import describe_clusters
from hearthgate.store.learning.categories import describe_categories, name_cluster, remove_category, widen
from hearthgate.store.learning.trainings import last_training, roll_back
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_models.errors import ModelError

# Every page waits behind this one, so a longer job carries on by itself.
WAIT_SECONDS = 4


class _Background:
    """One job at a time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "learning")
        self._job: Future[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._job and not self._job.done())

    def take_failure(self) -> str | None:
        if not (self._job and self._job.done()):
            return None
        error, self._job = self._job.exception(), None
        return str(error) if error else None

    def run(self, context: RequestContext, job: str, **options: object) -> Redirect:
        if self.is_busy:
            raise UserError("The box is still working on the last request.")
        self._job = self._thread.submit(run_job, context.state_dir, job, **options)
        wait([self._job], WAIT_SECONDS)
        return Redirect(go_to="/learn")


_background = _Background()


@get("/learn")
def learn(context: RequestContext) -> Page:
    try:
        model = learning_model(context.state_dir).embedding_version
    except (UserError, ModelError) as error:
        return Page("learn.html", {"unable": str(error)})
    training = last_training(context.db)
    return Page(
        "learn.html",
        {
            "unable": None,
            "busy": _background.is_busy,
            "failure": _background.take_failure(),
            "clusters": describe_clusters(context.state_dir, model),
            "max_clusters": MAX_CLUSTERS,
            "categories": describe_categories(context.db, model),
            "training": training if training and training["model"] == model else None,
        },
    )


@post("/learn/cluster")
def cluster(context: RequestContext) -> Redirect:
    return _background.run(context, "cluster", count=context.number("count"))


@post("/learn/train")
def train(context: RequestContext) -> Redirect:
    return _background.run(context, "train")


@post("/learn/mark")
def mark(context: RequestContext) -> Redirect:
    kind, model = (
        context.one_of("kind", "fine", "everywhere", "unwanted"),
        learning_model(context.state_dir).embedding_version,
    )
    number, name = context.number("cluster") or 0, context.text("name")
    name_cluster(context.db, model, number, name, unwanted=kind == "unwanted", everywhere=kind != "fine")
    return Redirect(f"{name} is saved. Train to put it in force.")


@post("/learn/category")
def change_category(context: RequestContext) -> Redirect:
    if (action := context.one_of("action", "widen", "narrow", "remove")) == "remove":
        remove_category(context.db, context.text("name"))
    else:
        widen(context.db, context.text("name"), action == "widen")
    return Redirect("Saved. Train to put it in force.")


@post("/learn/rollback")
def rollback(context: RequestContext) -> Redirect:
    roll_back(context.db)
    return Redirect("The last training is undone.")
