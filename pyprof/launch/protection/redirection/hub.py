"""Stops uploads to the Hugging Face Hub. The library's offline mode would stop downloads too."""

import sys
from collections.abc import Callable
from typing import Any

from pyprof.launch.protection.redirection.wrapping import Detour, divert
from pyprof.model.errors import PyprofError

_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_files", "delete_folder")
_OTHER_CHANGES = (
    *("preupload_lfs_files", "upload_large_folder", "super_squash_history", "update_repo_settings"),
    *("create_branch", "delete_branch", "create_tag", "delete_tag", "delete_repo", "move_repo"),
)
_pretended_repositories: set[str] = set()


def _skip(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    pass


def _address(api: Any, repo_id: str) -> str:
    return f"{api.endpoint}/{repo_id if '/' in repo_id else f'user/{repo_id}'}"


def _create_repository(create: Callable[..., Any], api: Any, /, repo_id: str, **_: Any) -> Any:
    address = sys.modules[create.__module__].RepoUrl(_address(api, repo_id), endpoint=api.endpoint)
    _pretended_repositories.add(address.repo_id)
    return address


def _commit(commit: Callable[..., Any], api: Any, /, *args: Any, **kwargs: Any) -> Any:
    from concurrent.futures import Future

    module, nothing = sys.modules[commit.__module__], "0" * 40
    address = f"https://huggingface.co/pyprof/not-uploaded/commit/{nothing}"
    result = module.CommitInfo(commit_url=address, commit_message="", commit_description="", oid=nothing)
    if not kwargs.get("run_as_future"):
        return result
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def _load_card(
    load: Callable[..., Any], card: Any, /, repo_id_or_path: Any, *args: Any, **kwargs: Any
) -> Any:
    """`push_to_hub` reads the card of the repository that it believes it has made."""
    if repo_id_or_path in _pretended_repositories:
        return card("---\n{}\n---\n")
    return load(card, repo_id_or_path, *args, **kwargs)


def _only_reading(get_session: Callable[[], Any]) -> Any:
    """Refuse any change that the lists above miss. The session is from requests or httpx; both have `send`."""
    session = get_session()

    def send(request: Any, *args: Any, **kwargs: Any) -> Any:
        address = str(request.url).partition("?")[0]
        is_to_hub = (
            address.startswith(sys.modules["huggingface_hub.constants"].ENDPOINT) or "/api/" in address
        )
        only_reads = request.method in ("GET", "HEAD") or "/paths-info/" in address
        if is_to_hub and (not only_reads or "write-token" in address):
            raise PyprofError(
                f"pyprof lets the script send nothing to the Hub, and stopped a request to {address}"
            )
        return type(session).send(session, request, *args, **kwargs)

    session.send = send
    return session


def stop_uploads() -> None:
    methods: dict[str, Detour] = {
        "create_repo": _create_repository,
        **dict.fromkeys(_COMMITS, _commit),
        **dict.fromkeys(_OTHER_CHANGES, _skip),
    }

    def on_default_api(name: str) -> Detour:
        """The module's functions are the methods of one `HfApi`, bound before we can change them."""
        return lambda method, /, *args, **kwargs: getattr(method.__self__, name)(*args, **kwargs)

    functions = {name: on_default_api(name) for name in methods}
    divert("huggingface_hub.hf_api", {f"HfApi.{name}": each for name, each in methods.items()} | functions)
    divert("huggingface_hub.repocard", {"RepoCard.load": _load_card, "RepoCard.validate": _skip})
    divert("huggingface_hub.utils._http", {"get_session": _only_reading})
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    divert("datasets", {f"{kind}.push_to_hub": _skip for kind in kinds})
