# yaml-language-server: $schema=../.schemas/graph.json
state:
  files: {}
  suspects: {merge: append}
  rated: {}
  serious: {}
  minor: {}
  report: {}
start: gather
output: "{{ report }}"
nodes:
  gather:
    tool: read_python
    arguments: {task: "{{ task }}"}
    writes: files
    next: [{when: files, to: find}, {to: decline}]
  find:
    each: files
    discover:
      prompt: |
        {{ item.code | data("code") }}

        List the functions in {{ item.file }} that have a bug, if any. For each, give a `call` that shows it,
        such as `add(1, 2)`, and as `expected` the Python literal that the call should return, such as `3`.
        {% if seen %}
        Leave out these, which are known: {{ seen | join(", ") }}
        {% endif %}
      schema:
        type: object
        properties:
          bugs:
            type: array
            maxItems: 5
            items:
              type: object
              properties:
                file: {type: string}
                function: {type: string}
                call: {type: string}
                expected: {type: string}
                problem: {type: string}
              required: [file, function, call, expected, problem]
              additionalProperties: false
        required: [bugs]
        additionalProperties: false
      key: function
    writes: suspects
    next: rate
  rate:
    each: suspects
    route:
      labels:
        serious: It could lose money or data, or let someone in.
        minor: Any other wrong result or crash.
    writes: rated
    next: [prove_serious, prove_minor]
  # An alarm costs more than a note, so a serious bug must also get past a second opinion.
  prove_serious:
    skeptics:
      over: rated | selectattr("label", "eq", "serious") | map(attribute="payload") | list
      lenses:
        correctness: Is the expected value what a caller would want from this call?
      anchor: &reproduces
        # It exits 0 only if the call returns something else, or raises inside the file.
        - run: |
            python3 -c '
            import ast, importlib, os, sys, traceback
            file, function, call, expected = sys.argv[1:]
            assert function.split(".")[-1] + "(" in call, "the call does not use the function"
            sys.path += ["src", os.path.dirname(file)]
            module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
            wanted = ast.literal_eval(expected)
            try:
                got = eval(call, {module.__name__.split(".")[-1]: module, **vars(module)})
            except BaseException as error:
                frames = traceback.extract_tb(error.__traceback__)
                assert module.__file__ in [frame.filename for frame in frames], "the call itself is wrong"
            else:
                assert got != wanted, "the call returns what was expected"
            ' {{ item.file }} {{ item.function }} {{ item.call }} {{ item.expected }}
    writes: serious
    next: report
  prove_minor:
    skeptics:
      over: rated | selectattr("label", "eq", "minor") | map(attribute="payload") | list
      lenses: {}
      anchor: *reproduces
    writes: minor
    next: report
  report: {function: "nodes.py:report", writes: report}
  decline:
    tool: park_item
    arguments: {reason: There is no Python source file to sweep. Name one that is in the workspace.}
