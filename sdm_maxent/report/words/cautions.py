"""What a reader of a map should beware of."""

from sdm_maxent.report.words.findings import area, share
from sdm_maxent.report.words.methods_text import suspects_in_words
from sdm_maxent.summaries import Summary

WORTH_SAYING = 0.01  # the share of the area or the records that is touched

Shares = dict[str, float]  # of each caution


def cautions(summary: Summary) -> list[str]:
    """Of a fit or a projection. The one that touches the largest share comes first."""
    found = _of_the_map(summary) | _of_the_change(summary) | _of_records(summary)
    ordered = sorted(found, key=lambda words: -found[words])
    return [words for words in ordered if found[words] >= WORTH_SAYING]


def _of_the_map(summary: Summary) -> Shares:
    found, mapped, suitable = {}, summary["mapped_km2"], summary["suitable_km2"]
    if novel := summary.get("novel_km2"):
        words = (
            f"The model never saw the conditions of {share(novel, mapped)} of the map, most often "
            f"in {next(iter(summary['novel_km2_by_layer']))}."
        )
        found[words] = novel / mapped
    if thin := summary.get("thin_evidence_km2"):
        words = (
            f"{area(thin, summary)} of the suitable area ({share(thin, suitable)}) lack the layers "
            "that carry most of the model."
        )
        found[words] = thin / suitable
    if unsampled := summary.get("unsampled_mapped_km2"):
        words = (
            f"The background never reached the conditions of {share(unsampled, mapped)} of the "
            f"map, so it is a guess there. That includes {area(summary['unsampled_km2'], summary)} "
            "of the suitable area."
        )
        found[words] = unsampled / mapped
    if "unanimous_km2" in summary and suitable:
        disputed = suitable - summary["unanimous_km2"]
        words = f"The members disagree on {share(disputed, suitable)} of the suitable area."
        found[words] = disputed / suitable
    return found


def _of_the_change(summary: Summary) -> Shares:
    found, change = {}, summary.get("change", {})
    if novel := change.get("lost_novel_km2", 0) + change.get("gained_novel_km2", 0):
        moved = change["lost_km2"] + change["gained_km2"]
        words = f"Of the area lost or gained, {share(novel, moved)} lies in novel conditions."
        found[words] = novel / moved
    if unknown := change.get("not_compared_suitable_km2"):
        words = (
            f"Nothing is known of change in {area(unknown, summary)} of the present's range, for "
            "want of layers there."
        )
        found[words] = unknown / (unknown + change["lost_km2"] + change["kept_km2"])
    return found


def _of_records(summary: Summary) -> Shares:
    records = summary.get("records", {})
    if not (suspects := records.get("suspects")):
        return {}
    words = (
        f"Some records look suspect: {suspects_in_words(suspects)}. The table of records has them."
    )
    return {words: max(sum(suspects.values()) / records["read"], WORTH_SAYING)}
