"""`pyprof doctor --calibrate`: measures this machine's rates, and writes them as a file for `--device`."""

from pyprof.model.errors import PyprofError
from pyprof.model.messages import tell
from pyprof.model.output import is_stdout, whole_file
from pyprof.parse.overwriting import check_replaceable
from pyprof.prof.hardware.calibration import WORST_MISFIT, calibrated
from pyprof.prof.hardware.device_file import devices_as_yaml


def calibrate(output: str) -> None:
    check_replaceable(output)
    with whole_file(output) as scratch:
        tell("measuring products, memory streaming and common ops; keep the machine otherwise idle")
        try:
            from pyprof.machine.measuring import measure_machine

            devices, errors = zip(*(calibrated(*each) for each in measure_machine()), strict=True)
        except (ImportError, RuntimeError) as error:  # no torch, or no memory left on a GPU
            raise PyprofError(f"cannot calibrate: {str(error).partition(chr(10))[0]}") from error
        scratch.write_text(devices_as_yaml(devices), encoding="utf-8")
    say = tell if is_stdout(output) else print  # If the file goes to stdout, nothing else may.
    for device, misfit in zip(devices, errors, strict=True):
        rates = device.vector_tflops | device.matrix_tflops
        products = ", ".join(f"{dtype} {rate:.3g}" for dtype, rate in rates.items())
        say(f"{device.name}: {device.gb_per_s:.4g} GB/s; TFLOP/s: {products}")
        verdict = "." if misfit <= WORST_MISFIT else ", so its constants are not kept. Was the machine busy?"
        say(f"  The model of attainable time is {misfit:.0%} off the ops that it was fitted to{verdict}")
    if not is_stdout(output):
        print(f"Wrote {output}. Use it with --device {output}")
