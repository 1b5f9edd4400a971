"""Everything that a protected Python process does before its program starts."""

import os
from importlib import import_module

from pyprof.launch.protection.redirection.file_calls import redirect_file_calls
from pyprof.launch.protection.redirection.hub import stop_uploads
from pyprof.launch.protection.redirection.native_calls import redirect_native_calls
from pyprof.launch.protection.redirection.overlay import Overlay
from pyprof.launch.protection.redirection.settings import pin_settings
from pyprof.launch.protection.redirection.trackers import switch_off_trackers
from pyprof.launch.protection.scratch import PLAN_VARIABLE, Scratch
from pyprof.model.importing import when_imported


def install(folder: str) -> None:
    scratch = Scratch(folder)
    overlay = Overlay(scratch)
    pin_settings(scratch)
    redirect_file_calls(overlay)
    redirect_native_calls(overlay)
    switch_off_trackers(scratch)
    stop_uploads()
    if plan_file := os.environ.get(PLAN_VARIABLE):
        when_imported("torch", lambda _: import_module("pyprof.launch.child").follow(plan_file))
