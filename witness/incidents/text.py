"""An alert as plain text, for people and for services that take only so much."""

from witness.core.encoding import printable
from witness.core.jsontext import Json

LONGEST_FIELD = 2000

_PARAGRAPHS = (
    {"What happened": "happened", "Detail": "detail", "Resolution": "resolution"},
    {"What it proves": "proves", "What it does not prove": "does_not_prove"},
    {"What to do next": "next"},
)
_OF_AN_INCIDENT = {"Incident": "id", "Opened": "opened_at", "Closed": "closed_at", "Status page": "url"}
_OF_A_MATCH = {"Match": "id", "Found": "opened_at", "Status page": "url"}
# For a service with a limit: each step cuts more fields, to so many characters.
_CUTS: tuple[dict[str, int], ...] = (
    {"detail": 600},
    {"detail": 300, "resolution": 300},
    {"opened_at": 0, "closed_at": 0, "proves": 0},
    {"detail": 120, "resolution": 120, "url": 0},
    {"next": 0},
    {"detail": 0, "resolution": 0},
    {"does_not_prove": 0},
    {"happened": 0},
)


def as_text(alert: Json) -> str:
    """The body of an alert, for people. Each field is one line, so none can pose as another."""
    paragraphs = (
        "\n".join(
            f"{label}: {printable(alert[key], LONGEST_FIELD)}"
            for label, key in fields.items()
            if alert.get(key)
        )
        for fields in (*_PARAGRAPHS, _OF_A_MATCH if "index" in alert else _OF_AN_INCIDENT)
    )
    return "\n\n".join(filter(None, paragraphs))


def shorter_texts(alert: Json) -> list[str]:
    """`as_text`, and then ever shorter forms. The last still names the incident."""
    texts = [as_text(alert)]
    for cuts in _CUTS:
        alert = alert | {key: most and printable(alert.get(key) or "", most) for key, most in cuts.items()}
        texts.append(as_text(alert))
    return texts
