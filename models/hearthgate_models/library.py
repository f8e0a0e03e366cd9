"""Where models are kept, and which one is in use.

The default model is built once per user, in the cache. A model that the owner chooses or calibrates is
copied into the state folder, where a small file names it. Each folder is named after its model's version,
so a path that a worker holds never comes to mean another model. Earlier versions' folders stay in the cache,
for a box that goes back to one.
"""

from collections.abc import Mapping
from pathlib import Path

from hearthgate_models.cards import card
from hearthgate_models.errors import ModelError
from hearthgate_models.files import atomic_write
from hearthgate_models.manifest import MANIFEST_FILE, Manifest, load_manifest
from hearthgate_models.nsfwjs import RECIPE_FOLDER
from hearthgate_models.storage import cache_folder, writing_to

CHOICE_FILE = Path("models", "current")


def current_model(state_dir: Path) -> Path:
    """Return the folder of the model in use, building the default if that has not been done."""
    choice = state_dir / CHOICE_FILE
    try:
        return choice.with_name(choice.read_text(encoding="ascii").strip())
    except FileNotFoundError:
        return default_model()
    except (OSError, ValueError) as error:
        raise ModelError(
            f"cannot read {choice}: {error}. `hearthgate model use default` resets it"
        ) from error


def current_manifest(state_dir: Path) -> Manifest:
    """Return the manifest of the model in use, without building the default."""
    return load_manifest(current_model(state_dir) if (state_dir / CHOICE_FILE).exists() else RECIPE_FOLDER)


def default_model(*, rebuild: bool = False, source: str | None = None) -> Path:
    """Return the default model's folder, and build the model first if it is missing.

    `source` is as for `nsfwjs.fetch.Fetcher`. Raises `ModelError` if the first network cannot be fetched or
    built. If only the second cannot, that is reported, and the model scores without it until a `rebuild`.
    """
    manifest = load_manifest(RECIPE_FOLDER)
    folder = cache_folder() / "models" / manifest.version
    if _is_usable(folder, manifest) and not rebuild:
        return folder
    with writing_to(cache_folder()):
        # Another process may have built it while this one waited.
        if rebuild or not _is_usable(folder, manifest):
            # This loads NumPy and LiteRT, which a process that only looks for the model does not need.
            from hearthgate_models.nsfwjs.build import build_files

            earlier_folders = [] if rebuild else sorted(folder.parent.glob("*"))
            write_model(folder, manifest, build_files(manifest, source, earlier_folders))
    return folder


def use_model(state_dir: Path, folder: Path, manifest: Manifest) -> Path:
    """Switch to a copy of the files in `folder`, under `manifest`, and return the copy's folder.

    Raises `ModelError`, and changes nothing, if the model in `folder` cannot score a test card.
    """
    _try_model(folder)
    choice = state_dir / CHOICE_FILE
    copy = choice.with_name(manifest.version)
    with writing_to(choice.parent):
        write_model(copy, manifest, {file.name: file.read(folder) for file in manifest.files})
        atomic_write(choice, manifest.version.encode(), private=False)
    return copy


def use_default_model(state_dir: Path) -> Path:
    """Go back to the default model, with the thresholds that it ships with."""
    folder = default_model()
    _try_model(folder)
    choice = state_dir / CHOICE_FILE
    with writing_to(choice.parent):
        choice.unlink(missing_ok=True)
    return folder


def _is_usable(folder: Path, manifest: Manifest) -> bool:
    names = [MANIFEST_FILE, *(file.name for file in manifest.required_files)]
    return all((folder / name).exists() for name in names)


def _try_model(folder: Path) -> None:
    from hearthgate_models.classifier import Classifier

    Classifier(folder).assess(card("plain"))


def write_model(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    # The manifest is written last, so that it never names a file that is not there yet.
    for name, content in {**files, MANIFEST_FILE: manifest.to_json().encode()}.items():
        atomic_write(folder / name, content, private=False)
