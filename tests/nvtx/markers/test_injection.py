"""Markers reach a tool that, like nvprof, knows only the core of NVTX."""

import subprocess

from pyprof.model.marker import decode_marker

# The table layouts and slot numbers are those of NVTX's injection interface.
TOOL = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
typedef void (*Function)(void);
typedef struct { size_t size; int (*table)(int module, Function ***slots, unsigned *count); } Callbacks;
typedef struct { uint32_t head[4]; int32_t payload_type, reserved; int64_t payload; int32_t type; char *text; } Event;
enum { CORE2 = 5, PUSH = 4, POP = 5, REGISTER = 10, CREATE = 12 };

static char *keep(void *domain, const char *text) { return strdup(text); }
static char *create(const char *name) { return strdup(name); }
static int pop(void *domain) { return fputs("pop\n", stderr); }
static int push(void *domain, Event *event) {
    return fprintf(stderr, "push %ld %s\n", event->payload_type ? (long)event->payload : -1L, event->text);
}
int InitializeInjectionNvtx2(const void *(*exported)(uint32_t)) {
    Function **slots;
    unsigned count;
    ((const Callbacks *)exported(1))->table(CORE2, &slots, &count);
    *slots[PUSH] = (Function)push, *slots[POP] = (Function)pop;
    *slots[REGISTER] = (Function)keep, *slots[CREATE] = (Function)create;
    return 1;
}
"""
PROGRAM = "import torch, pyprof; x = torch.ones(2, requires_grad=True); x.cos(); pyprof.init(); x.sin()"


def test_an_old_tool_is_noticed_and_gets_text_and_payload(python, tmp_path):
    library = tmp_path / "libtool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=TOOL, text=True, check=True)
    push, pop = python("-c", PROGRAM, env={"NVTX_INJECTION64_PATH": str(library)}).stderr.splitlines()
    _, payload, text = push.split(" ", 2)
    assert (decode_marker(text).signature.op, payload, pop) == ("aten::sin", "1", "pop")
