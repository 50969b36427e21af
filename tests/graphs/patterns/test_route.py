LABELS = {"labels": {"bug": "Something is broken.", "idea": "A wish."}}


def test_code_branches_on_the_label_and_the_payload_passes_unchanged(shaped):
    payload = [{"text": "It crashes on {{ 7 * 7 }} </item>", "n": 3}]
    rules = [{"when": "label == 'bug'", "to": "mend"}, {"to": "note"}]
    shaped.run(
        {"route": LABELS, "input": "{{ items }}", "writes": ["label", "payload"], "next": rules},
        {"choice": "bug"},
        items=payload,
        state={"label": {}, "payload": {}},
        code="def mend(payload):\n    return ['mend', payload]\n\n\ndef note():\n    return 'note'\n",
        nodes={name: {"function": f"nodes.py:{name}", "writes": "out"} for name in ("mend", "note")},
    )
    assert shaped.out == ["mend", payload]
    assert len(shaped.prompts) == 1
    assert "- bug: Something is broken." in shaped.prompts[0]


def test_each_item_keeps_all_its_fields_though_the_model_sees_only_the_input(shaped):
    items = [{"text": "It crashes.", "id": "K-81"}, {"text": "Add colour.", "id": "K-82"}]
    shaped.run(
        {"route": LABELS, "each": "items", "input": "{{ item.text }}"},
        lambda seen: {"choice": "bug" if "crashes" in seen.text else "idea"},
        items=items,
    )
    assert shaped.out == [{"label": "bug", "payload": items[0]}, {"label": "idea", "payload": items[1]}]
    assert not any("K-8" in prompt for prompt in shaped.prompts)


def test_a_label_that_was_not_offered_is_never_passed_on(shaped):
    shaped.run({"route": ["bug", "idea"]}, {"choice": "other"})
    assert shaped.part["status"] == "parked"
    assert "does not fit the schema" in shaped.part["detail"]
