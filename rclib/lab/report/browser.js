// Filters, lists and draws the questions that browser.py put beside this script. It mirrors passages.passage_html.
(() => {
  const root = document.currentScript.closest(".example-browser");
  const part = (selector) => root.querySelector(selector);
  const control = (name) => part(`[name=${name}]`);
  const { about, passages, questions } = JSON.parse(part('script[type="application/json"]').textContent);
  const inputs = [...root.querySelectorAll("input, select")];
  const outcomes = [...root.querySelectorAll("[name=system]")];
  const property = (input) => (input.type === "checkbox" ? "checked" : "value");
  const isMarker = (token) => /^@entity\d+$/.test(token);
  const list = part(".matches");
  let found = [];
  let at = 0;

  // Text goes in as text nodes only.
  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    element.className = className;
    element.append(...children);
    return element;
  }
  const joined = (items, gap) => items.flatMap((item, i) => (i ? [gap, item] : [item]));

  // Search compares whole words. A punctuation mark counts as a word, and so does a letter of a script with no spaces.
  const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|@?[\p{L}\p{M}\p{N}]+|\S/gu;
  const wordsOf = (text) => text.normalize().toLowerCase().match(WORD) ?? [];
  const padded = (text) => ` ${wordsOf(text).join(" ")} `;
  const searchable = passages.map(([text, names]) => [text, ...Object.values(names)].map(padded).join("\n"));

  // Each word typed, and each phrase in quotation marks, as a list of words.
  function terms() {
    const typed = control("words").value.replace(/[“”„«»]/g, '"').match(/"[^"]*"?|[^\s"]+/g) ?? [];
    return typed.map((term) => wordsOf(term.replaceAll('"', ""))).filter((words) => words.length);
  }

  // The positions of the tokens that are part of a match, or whose name holds one.
  function hits(tokens, names) {
    const words = tokens.flatMap((token, position) => wordsOf(token).map((word) => ({ word, position })));
    const positions = new Set();
    for (const term of terms()) {
      words.forEach((_, start) => {
        if (term.every((word, i) => words[start + i]?.word === word)) term.forEach((_, i) => positions.add(words[start + i].position));
      });
      tokens.forEach((token, i) => isMarker(token) && padded(names[token] ?? "").includes(` ${term.join(" ")} `) && positions.add(i));
    }
    return positions;
  }

  function filter() {
    const sought = terms().map((words) => ` ${words.join(" ")} `);
    const kind = control("category").value;
    const fits = (q, menu, i) => !menu.value || (q.choices[i] !== null && +menu.value === +q.answers.includes(q.choices[i]));
    found = questions.filter(
      (q) =>
        (!kind || q.kinds.includes(about.kinds[kind])) &&
        outcomes.every((menu, i) => fits(q, menu, i)) &&
        sought.every((term) => [searchable[q.passage], padded(q.question), padded(q.id)].some((text) => text.includes(term))),
    );
    const items = document.createDocumentFragment();
    found.forEach((q, i) => {
      const item = make("li", "", q.question);
      item.id = `example-${root.dataset.key}-${i}`;
      item.setAttribute("role", "option");
      item.addEventListener("click", () => open(i));
      items.append(item);
    });
    list.replaceChildren(items);
    list.hidden = !found.length;
  }

  function example(q) {
    const [text, names] = passages[q.passage];
    function word(token, isHit) {
      const shown = isHit ? make("mark", "", token) : token;
      if (token === "@placeholder") return make("span", "gap", shown);
      if (!isMarker(token)) return shown;
      const chip = make("span", "entity", shown, control("names").checked && names[token] ? ` (${names[token]})` : "");
      chip.style.background = `hsl(${(token.slice(7).slice(-6) * 137) % 360},70%,85%)`;
      chip.classList.toggle("answer", q.answers.includes(token));
      chip.classList.toggle("chosen", q.choices.includes(token));
      return chip;
    }
    function marked(line) {
      const positions = hits(line.split(" "), names);
      return line.split(" ").map((token, i) => word(token, positions.has(i)));
    }
    const tokens = marked(text);
    const legend = ["one colour for each entity", make("span", "answer", "the answer"), make("span", "chosen", "a system's choice")];
    if (q.attention) {
      const [system, marks, held] = q.attention;
      for (const [i, thickness, weight] of marks) {
        const bar = make("span", "attended", tokens[i]);
        bar.style.borderTopWidth = `${thickness}px`;
        tokens[i] = make("span", "", bar, weight && make("span", "weight", weight));
      }
      const says = ` of ${about.systems[system]}, thicker where heavier: the bars hold ${held} of it`;
      legend.push(make("span", "", make("span", "attended", "attention"), says));
    }
    const verdict = (who, ...what) => make("span", "verdict", make("b", "", `${who}:`), " ", ...what);
    const verdicts = q.choices.flatMap((marker, i) =>
      marker === null ? [] : [verdict(about.systems[i], word(marker || "no answer"), q.answers.includes(marker) ? " (right)" : " (wrong)")],
    );
    const body = make("p", "");
    for (const token of tokens) body.append(token, " ");
    const kinds = q.kinds.join("; ");
    return [
      make("p", "", make("b", "", kinds), " ", make("small", "", `${q.id}; ${about.splits[q.split]}`)),
      make(
        "div",
        "passage",
        make("p", "", make("b", "", "Question:"), " ", ...joined(marked(q.question), " ")),
        make("p", "", ...joined([verdict("Answer", ...joined(q.answers.map((marker) => word(marker)), " or ")), ...verdicts], " ")),
        body,
        make("p", "", make("small", "", ...joined(legend, " · "))),
      ),
      ...q.shares.flatMap((shares) => contributions(q, ...shares)),
    ];
  }

  function contributions(q, system, templates, lines) {
    const signed = (value) => make("td", "", (value < 0 ? "" : "+") + value.toFixed(2));
    const row = (name, value) => make("tr", "", make("th", "", name), ...lines.map(([, ...shares]) => signed(value(shares))));
    const roles = (marker) => [q.answers.includes(marker) ? "answer" : "rival", ...(marker === q.choices[system] ? ["chosen"] : [])];
    const heads = lines.map(([marker]) => make("th", "", `${marker} (${roles(marker).join(", ")})`));
    const rows = templates.split(" ").map((name, i) => row(name.replaceAll("_", " "), (shares) => shares[i]));
    rows.push(row("total", (shares) => shares.reduce((a, b) => a + b)));
    return [
      make("p", "", make("b", "", `${about.systems[system]}:`), " what each template adds to the answer's score, and to its strongest rival's"),
      make("table", "", make("thead", "", make("tr", "", make("td", ""), ...heads)), make("tbody", "", ...rows)),
    ];
  }

  function show(position) {
    at = found.length ? (position + found.length) % found.length : 0;
    const item = list.children[at];
    part("[aria-selected]")?.removeAttribute("aria-selected");
    if (item) {
      item.setAttribute("aria-selected", "true");
      list.setAttribute("aria-activedescendant", item.id);
      const lowest = item.offsetTop + item.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(item.offsetTop, Math.max(list.scrollTop, lowest));
    }
    part(".example").replaceChildren(...(item ? example(found[at]) : []));
    control("previous").disabled = control("next").disabled = found.length < 2;
    const count = (n) => n.toLocaleString("en");
    part("output").textContent = item ? `${count(at + 1)} of ${count(found.length)}` : "No example matches.";
    remembering(() => sessionStorage.setItem(root.dataset.key, JSON.stringify([at, ...inputs.map((input) => input[property(input)])])));
  }

  // Show a question that the user picked. If its passage runs off the screen, scroll up as far as keeps the list in view.
  function open(position) {
    show(position);
    if (part(".example").getBoundingClientRect().bottom > innerHeight) part(".pager").scrollIntoView({ block: "start" });
  }

  // Back and reload return to the same filters and question. Where storage is forbidden, they start afresh.
  function remembering(action) {
    try {
      return action();
    } catch {
      return null;
    }
  }

  const [position, ...values] = remembering(() => JSON.parse(sessionStorage.getItem(root.dataset.key))) ?? [0];
  values.forEach((value, i) => (inputs[i][property(inputs[i])] = value));
  for (const input of inputs) {
    const changed = input.name === "names" ? () => show(at) : () => (filter(), show(0));
    input.addEventListener(input.name === "words" ? "input" : "change", changed);
  }
  control("previous").addEventListener("click", () => open(at - 1));
  control("next").addEventListener("click", () => open(at + 1));
  list.addEventListener("keydown", (event) => {
    const last = found.length - 1;
    const target = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: last, Enter: at }[event.key];
    if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    open(Math.max(0, Math.min(last, target)));
  });
  control("names").parentElement.hidden = passages.every(([, names]) => !Object.keys(names).length);
  part(".still").remove();
  part(".live").removeAttribute("style");
  filter();
  show(position);
})();
