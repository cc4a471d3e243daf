"""The `voxcube` command. Each command imports what it needs as it runs, so that `--help` is quick."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence

import typer

from voxcube.cli import editing, evaluating, files, generating, learning, scanning, texturing, viewing
from voxcube.errors import InputError

NO_MEMORY = "not enough memory; choose a lower resolution, fewer voxels or, to train, a smaller micro_batch"
ALLOCATORS_SAY = ("can't allocate memory", "not enough memory", "out of memory")  # PyTorch's, in a RuntimeError

app = typer.Typer(
    help="Learn from a folder of meshes, and generate new shapes as sparse voxel hierarchies.",
    epilog="Try: voxcube generate --category chair -o chair.glb",
    add_completion=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    generating.generate,
    learning.prepare,
    learning.train,
    learning.export,
    generating.reconstruct,
    editing.edit,
    evaluating.evaluate,
    files.convert,
    files.info,
    scanning.scan,
    texturing.texture,
    viewing.view,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives one line on standard error, and the status 2."""
    gc.set_threshold(100_000)  # the default spends a fifth of start-up searching PyTorch's modules for garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    log, handler = logging.getLogger("voxcube"), logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # leaves no half file or worker
    try:
        return (
            app(list(sys.argv[1:] if arguments is None else arguments) or ["--help"], "voxcube", standalone_mode=False)
            or 0
        )
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = NO_MEMORY
    except RuntimeError as error:
        if not any(words in str(error) for words in ALLOCATORS_SAY):
            raise
        message = NO_MEMORY
    finally:
        signal.signal(signal.SIGTERM, before)
        log.removeHandler(handler)
    print("voxcube:", " ".join(message.splitlines()), file=sys.stderr)
    return 2
