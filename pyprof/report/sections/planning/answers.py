"""One prediction's answers: its step and range, speed, utilisation, communication, generation and cost."""

from collections.abc import Iterator

import msgspec

from pyprof.analysis.units import amount, counted, duration, estimate, percent
from pyprof.model.script_facts import Generation
from pyprof.report.sections.blocks import Card, Fact
from pyprof.report.sections.planning.figures import Figures
from pyprof.report.sections.section import Record


def money(value: float) -> str:
    """It has no sign, since the price may be in any currency."""
    if value < 0.1:
        return f"{value:.2g}"
    return f"{value:.2f}" if value < 1 else estimate(value)


def why_wider(unchecked: tuple[str, ...]) -> str:
    return f"The range is wider for what was never checked: {', '.join(unchecked)}." if unchecked else ""


def answer_facts(figures: Figures) -> Iterator[Fact]:
    """A trace has its step in the table of times, and the rest only where it has something to say."""
    script, terms = figures.prediction.script, figures.prediction.terms
    if script:
        yield from _step(figures)
        if script.facts.generation:
            yield _generation(script.facts.generation, bool(figures.prediction.scenario.has_changes))
    if not figures.step_ns:
        if any(terms):
            yield Fact("Speed", "We can't tell the speed or the cost, because no whole step was found.")
        return
    if script or any(terms) or figures.consumed.tokens:
        yield from _speed(figures)
    yield from _utilisation(figures)
    if figures.communication_ns:
        exposed, share = duration(figures.exposed_ns), percent(figures.exposed_share)
        rest = f"of {duration(figures.communication_ns)} of communication in a step; computing hides the rest"
        yield Fact(
            "Exposed",
            f"{exposed} ({share} of the step), {rest}.",
            [Card("Exposed communication", exposed, rest)],
        )
    yield from _cost(figures)


def _step(figures: Figures) -> Iterator[Fact]:
    if figures.step_ns and figures.step_range_ns:
        step, (low, high) = duration(figures.step_ns), map(duration, figures.step_range_ns)
        rest = f"probably between {low} and {high}. {why_wider(figures.times.unchecked)}".strip()
        yield Fact("Step", f"{step}, {rest}", [Card("Predicted step", step, rest)])


def _generation(text: Generation, has_changes: bool) -> Fact:
    first, later = duration(text.first_token_ns), duration(text.later_token_ns)
    prompt = f" of {counted(text.prompt_tokens, 'token')}" if text.prompt_tokens else ""
    after = f"after {counted(text.sequences, 'prompt')}{prompt}"
    second, last = duration(text.second_token_ns), duration(text.last_token_ns)
    over = f"the mean over {counted(text.new_tokens, 'new token')}"
    if second != last:
        over += f", from {second} to {last}"
    stale = " Both are from before the changes." if has_changes else ""
    cards = [
        Card("First token", first, f"{after}.{stale}"),
        Card("Each later token", later, f"{over}.{stale}"),
    ]
    return Fact(
        "Tokens", f"The first takes {first}, {after}. Each later one takes {later} ({over}).{stale}", cards
    )


def _speed(figures: Figures) -> Iterator[Fact]:
    samples, tokens, words = figures.consumed
    counts = {noun: count for noun, count in (("token", tokens), ("sample", samples)) if count}
    if not counts:
        yield Fact("Speed", f"We can't tell, because {words}. State it with --samples or --tokens.")
        return
    sentences, cards = [], []
    for noun, count in counts.items():
        in_all, each = (estimate(rate(count) or 0) for rate in (figures.per_second, figures.on_each_gpu))
        split = f" in all, and {each} for each GPU" if figures.gpus > 1 else ""
        sentences.append(f"{in_all} {noun}s a second{split}")
        cards.append(Card(f"{noun.capitalize()}s a second", in_all, split.strip()))
    yield Fact("Speed", "; ".join(sentences) + ".", cards)
    in_a_step = " in ".join(counted(count, noun) for noun, count in counts.items())
    whole = ""
    if slowdown := _prompts_slowdown(figures):
        speed = estimate((figures.per_second(tokens) or 0) / slowdown)
        whole = f" With it, the speed is {speed} tokens a second"
        if figures.costs and figures.costs.billion_tokens:
            whole += f", and a billion cost {money(figures.costs.billion_tokens * slowdown)}"
        whole += "."
    yield Fact("Counted", f"{in_a_step} a step: {words}.{whole}")


def _prompts_slowdown(figures: Figures) -> float | None:
    """None unless the counted tokens are the later ones of a generated text."""
    script = figures.prediction.script
    if not (script and script.facts.generation) or figures.prediction.scenario.has_changes:
        return None
    is_decoding = figures.consumed.samples is None and not figures.prediction.terms.tokens
    return script.facts.generation.slowdown if is_decoding and figures.consumed.tokens else None


def _utilisation(figures: Figures) -> Iterator[Fact]:
    share, flops, dtype, peak, doubt = figures.utilisation
    if share is not None:
        how = (
            f"{amount(flops, 'FLOP')}s a step on each GPU, against the dense {dtype} peak of "
            f"{amount(peak, 'FLOP/s')}. Products, convolutions and attention count; recomputation and "
            "the masked half of causal attention don't."
        )
        yield Fact("MFU", f"{percent(share)}: {how}", [Card("Model FLOPs utilisation", percent(share), how)])
    elif doubt and figures.prediction.script:
        yield Fact("MFU", f"We can't tell, because {doubt}.")


def _cost(figures: Figures) -> Iterator[Fact]:
    if not (costs := figures.costs):
        return
    units = {
        "a thousand steps": costs.thousand_steps,
        "a billion tokens": costs.billion_tokens,
        "a million samples": None if costs.billion_tokens else costs.million_samples,
    }
    known = {unit: money(cost) for unit, cost in units.items() if cost}
    at = f"with {counted(figures.gpus, 'GPU')} at {costs.per_gpu_hour:g} a GPU-hour"
    text = " and ".join(f"{cost} for {unit}" for unit, cost in known.items())
    yield Fact("Cost", f"{text}, {at}.", [Card(f"Cost of {unit}", cost, at) for unit, cost in known.items()])


def answer_record(figures: Figures) -> Record:
    (samples, tokens, words), use = figures.consumed, figures.utilisation
    script = figures.prediction.script
    return {
        "gpus": figures.gpus,
        "unchecked": list(figures.times.unchecked),
        "samples_per_step": samples,
        "tokens_per_step": tokens,
        "counted": words,
        "samples_per_second": figures.per_second(samples),
        "tokens_per_second": figures.per_second(tokens),
        "samples_per_gpu_second": figures.on_each_gpu(samples),
        "tokens_per_gpu_second": figures.on_each_gpu(tokens),
        "mfu": use.share,
        "model_flops": use.flops,
        "mfu_dtype": use.dtype,
        "mfu_peak_flops": use.peak_flops,
        "communication_ns": figures.communication_ns,
        "exposed_communication_ns": figures.exposed_ns,
        "generation": msgspec.to_builtins(script and script.facts.generation),
        "cost": figures.costs and figures.costs._asdict(),
    }
