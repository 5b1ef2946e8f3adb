"""Finding `{field}` or `${SITE}` in a key that would take it literally."""

import re

# Keys that fill in their own placeholders, whose text has braces for other reasons, or whose tables are read later.
_TEMPLATES = {"topic", "status_topic", "template"}
_EXPRESSIONS = {"expression", "where", "when", "routes", "equals"}
_VERBATIM = {"pattern", "request", "on_text", "off_text", "end", "unit", "labels", "summary", "values"}
_LEFT_ALONE = _TEMPLATES | _EXPRESSIONS | _VERBATIM | {"options", "sim"}

_VARIABLE = re.compile(r"\$\{[^{}]{1,80}\}")
_PLACEHOLDER = re.compile(_VARIABLE.pattern + r"|\{ ?[A-Za-z_][\w.]{0,80} ?\}")
_PASSWORD = re.compile(r"(://[^:/@]*:)(?!\$\{\w+\}@)[^/]*@")  # It may hold anything, unless it is just a variable.
_HIDDEN = re.compile(r"""[/?:=>]\*\*\*|["']\*\*\*["']""")


class Filled(str):
    """Text that vars have gone into. Their own braces are no mistake, so only what was `written` is checked."""

    written: str

    def __new__(cls, text: str, written: str = "") -> "Filled":
        filled = super().__new__(cls, text)
        filled.written = written
        return filled


def placeholder_fault(key: str, given: object, is_secret: bool, is_template: bool = False) -> str | None:
    if key in _LEFT_ALONE or (is_template and key not in ("url", "headers")):
        return None
    pattern = _VARIABLE if is_template else _PLACEHOLDER
    texts = given.values() if isinstance(given, dict) else given if isinstance(given, list) else [given]
    for text in (each.written if isinstance(each, Filled) else each for each in texts):
        if isinstance(text, str) and "{" in text and (found := pattern.search(_PASSWORD.sub(r"\1", text, 1))):
            return _explain(key, found[0], is_secret)
    return None


def holds_hidden(key: str, given: object, is_secret: bool) -> bool:
    """Whether it has the `***` that `show` and a backup put in place of a secret."""
    can_hide = is_secret or key in ("url", "proxy", "endpoint", "query", "json", "payload")
    return can_hide and "***" in (text := repr(given)) and bool(_HIDDEN.search(text))


def _explain(key: str, placeholder: str, is_secret: bool) -> str:
    is_variable = placeholder.startswith("$")
    shown = placeholder if not is_secret else "${…}" if is_variable else "{…}"
    cause = "a graph file does not expand environment variables" if is_variable else "this key takes no template"
    fix = "Write the value itself"
    if key.endswith("_env"):
        fix = "Give the variable's bare name"
    elif is_variable and key in ("url", "headers"):
        fix += f", or name a variable that holds all of it in `{key}_env`"
    return f"{shown} would be used as it is written, since {cause}. {fix}"
