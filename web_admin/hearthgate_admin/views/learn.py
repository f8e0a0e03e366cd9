from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from hearthgate.errors import UserError
from hearthgate.learning.jobs import MAX_CLUSTERS, learning_model, run_job
from hearthgate.store.learning.categories import describe_categories, name_cluster, remove_category, widen
from hearthgate.store.learning.embeddings import describe_clusters
from hearthgate.store.learning.trainings import last_training, roll_back
from hearthgate_admin.routes import Done, Page, Visit, get, post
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

    def run(self, visit: Visit, job: str, **options: object) -> Done:
        if self.is_busy:
            raise UserError("The box is still working on the last request.")
        self._job = self._thread.submit(run_job, visit.state_dir, job, **options)
        wait([self._job], WAIT_SECONDS)
        return Done(go_to="/learn")


_background = _Background()


@get("/learn")
def learn(visit: Visit) -> Page:
    try:
        model = learning_model(visit.state_dir).first_version
    except (UserError, ModelError) as error:
        return Page("learn.html", {"unable": str(error)})
    training = last_training(visit.db)
    return Page(
        "learn.html",
        {
            "unable": None,
            "busy": _background.is_busy,
            "failure": _background.take_failure(),
            "clusters": describe_clusters(visit.state_dir, model),
            "max_clusters": MAX_CLUSTERS,
            "categories": describe_categories(visit.db, model),
            "training": training if training and training["model"] == model else None,
        },
    )


@post("/learn/cluster")
def cluster(visit: Visit) -> Done:
    return _background.run(visit, "cluster", count=visit.number("count"))


@post("/learn/train")
def train(visit: Visit) -> Done:
    return _background.run(visit, "train")


@post("/learn/mark")
def mark(visit: Visit) -> Done:
    kind, model = (
        visit.one_of("kind", "fine", "everywhere", "unwanted"),
        learning_model(visit.state_dir).first_version,
    )
    number, name = visit.number("cluster") or 0, visit.text("name")
    name_cluster(visit.db, model, number, name, unwanted=kind == "unwanted", everywhere=kind != "fine")
    return Done(f"{name} is saved. Train to put it in force.")


@post("/learn/category")
def change_category(visit: Visit) -> Done:
    if (action := visit.one_of("action", "widen", "narrow", "remove")) == "remove":
        remove_category(visit.db, visit.text("name"))
    else:
        widen(visit.db, visit.text("name"), action == "widen")
    return Done("Saved. Train to put it in force.")


@post("/learn/rollback")
def rollback(visit: Visit) -> Done:
    roll_back(visit.db)
    return Done("The last training is undone.")
