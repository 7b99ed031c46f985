"""Saying why the model hub's client failed, and what helps. It serves backbones and models."""

import errno
import os
from collections.abc import Iterator

LOG_IN = "log in with `hf auth login` or HF_TOKEN"


def explain(error: BaseException, repository: str) -> str:
    """Return the cause on one line, and the remedy on the next."""
    chain = list(_causes(error))
    known = next(filter(None, (_known(each, repository) for each in chain)), None)
    cause, remedy = known or (_message(error), "Check the name and your connection.")
    return f"{cause.removesuffix('.')}.\n{remedy}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps most causes in an error that blames the connection."""
    while error is not None:
        yield error
        error = error.__cause__


def _known(error: BaseException, repository: str) -> tuple[str, str] | None:
    from huggingface_hub import constants, errors

    page = f"{constants.ENDPOINT}/{repository}"
    elsewhere = f"or set HF_HOME to a folder elsewhere. The cache is {constants.HF_HUB_CACHE}."
    match error:
        case errors.GatedRepoError():
            return "it is gated", f"Ask for access at {page}, and then {LOG_IN}."
        case errors.RepositoryNotFoundError():
            remedy = f"Check the name. For a private one, {LOG_IN}."
            return "it was not found, or it is private", remedy
        case errors.RevisionNotFoundError():
            return "that revision was not found", f"See which ones it has at {page}."
        case errors.OfflineModeIsEnabled():
            return "the hub's client is set to work offline", "Unset HF_HUB_OFFLINE."
        case errors.HfHubHTTPError():
            status = error.response.status_code
            cause = f"the hub answered {status} ({error.server_message or _message(error)})"
            if status in (401, 403):
                return cause, f"Check your access, and {LOG_IN}."
            return cause, "Try again later." if status == 429 or status >= 500 else f"See {page}."
        case OSError(errno=errno.EACCES | errno.EROFS):
            return _message(error), f"Make it writable, {elsewhere}"
    # The client's compiled downloader gives the system's words, but no error number.
    if any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):
        return "the disk is full", f"Free some space, {elsewhere}"
    # Each version of the client brings its own HTTP library, and they share this name.
    if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        cause = f"{constants.ENDPOINT} cannot be reached ({_message(error)})"
        return cause, "Check your connection and any proxy."
    return None


def _message(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
