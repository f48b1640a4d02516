"""A form field for a JSON object."""

from typing import Any

from django import forms

from agentflow.machine.data.values import Data, loads
from agentflow.machine.errors import Invalid


class ObjectField(forms.CharField):
    def __init__(self, label: str, help_text: str = "") -> None:
        box = forms.Textarea(
            {"rows": 3, "class": "code", "placeholder": '{"key": "value"}', "spellcheck": "false"}
        )
        super().__init__(label=label, help_text=help_text, required=False, widget=box)

    def clean(self, value: Any) -> Data | None:
        if not (text := super().clean(value)):
            return None
        try:
            parsed = loads(text)
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal)) from None
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None
        if not isinstance(parsed, dict):
            raise forms.ValidationError('This must be a JSON object, such as {"key": "value"}.')
        return parsed
