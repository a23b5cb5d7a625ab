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
  const lowered = passages.map(([text, names]) => `${text} ${Object.values(names).join(" ")} `.toLowerCase());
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
  const sought = () => control("words").value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (text, word) => `${text} `.includes(isMarker(word) ? `${word} ` : word); // @entity1 is not @entity12

  function filter() {
    const words = sought();
    const kind = control("category").value;
    const fits = (q, menu, i) => !menu.value || (q.choices[i] !== null && +menu.value === +q.answers.includes(q.choices[i]));
    found = questions.filter(
      (q) =>
        (!kind || q.kinds.includes(+kind)) &&
        outcomes.every((menu, i) => fits(q, menu, i)) &&
        words.every((word) => has(`${q.question} ${q.id}`.toLowerCase(), word) || has(lowered[q.passage], word)),
    );
    const list = document.createDocumentFragment();
    found.forEach((q, i) => {
      const button = make("button", "", q.question);
      button.type = "button";
      button.addEventListener("click", () => show(i));
      list.append(make("li", "", button));
    });
    part(".matches").replaceChildren(list);
    part(".matches").hidden = !found.length;
  }

  function example(q) {
    const [text, names] = passages[q.passage];
    const words = sought();
    function word(token) {
      const hit = words.some((each) => has(`${token} ${names[token] ?? ""}`.toLowerCase(), each));
      const shown = hit ? make("mark", "", token) : token;
      if (token === "@placeholder") return make("span", "gap", shown);
      if (!isMarker(token)) return shown;
      const chip = make("span", "entity", shown, control("names").checked && names[token] ? ` (${names[token]})` : "");
      chip.style.background = `hsl(${(token.slice(7).slice(-6) * 137) % 360},70%,85%)`;
      chip.classList.toggle("answer", q.answers.includes(token));
      chip.classList.toggle("chosen", q.choices.includes(token));
      return chip;
    }
    const tokens = text.split(" ").map(word);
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
    const kinds = q.kinds.map((kind) => about.kinds[kind]).join("; ");
    return [
      make("p", "", make("b", "", kinds), " ", make("small", "", `${q.id}; ${about.splits[q.split]}`)),
      make(
        "div",
        "passage",
        make("p", "", make("b", "", "Question:"), " ", ...joined(q.question.split(" ").map(word), " ")),
        make("p", "", ...joined([verdict("Answer", ...joined(q.answers.map(word), " or ")), ...verdicts], " ")),
        body,
        make("p", "", make("small", "", ...joined(legend, " · "))),
      ),
      ...(q.shares ?? []).flatMap((shares) => contributions(q, ...shares)),
    ];
  }

  function contributions(q, system, templates, lines) {
    const signed = (value) => make("td", "", (value < 0 ? "" : "+") + value.toFixed(2));
    const row = (name, value) => make("tr", "", make("th", "", name), ...lines.map(([, ...shares]) => signed(value(shares))));
    const heads = lines.map(([marker]) => make("th", "", marker + (q.answers.includes(marker) ? " (answer)" : "")));
    const rows = templates.split(" ").map((name, i) => row(name.replaceAll("_", " "), (shares) => shares[i]));
    rows.push(row("total", (shares) => shares.reduce((a, b) => a + b)));
    return [
      make("p", "", make("b", "", `${about.systems[system]}:`), " what each template adds to the answer's score, and to its strongest rival's"),
      make("table", "", make("thead", "", make("tr", "", make("td", ""), ...heads)), make("tbody", "", ...rows)),
    ];
  }

  function show(position) {
    at = found.length ? (position + found.length) % found.length : 0;
    const list = part(".matches");
    const item = list.children[at];
    part("[aria-current]")?.removeAttribute("aria-current");
    if (item) {
      item.setAttribute("aria-current", "true");
      const lowest = item.offsetTop + item.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(item.offsetTop, Math.max(list.scrollTop, lowest));
    }
    part(".example").replaceChildren(...(item ? example(found[at]) : []));
    control("previous").disabled = control("next").disabled = found.length < 2;
    const count = (n) => n.toLocaleString("en");
    part("output").textContent = item ? `${count(at + 1)} of ${count(found.length)}` : "No example matches.";
    remembering(() => sessionStorage.setItem(root.dataset.key, JSON.stringify([at, ...inputs.map((input) => input[property(input)])])));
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
  control("previous").addEventListener("click", () => show(at - 1));
  control("next").addEventListener("click", () => show(at + 1));
  control("names").parentElement.hidden = passages.every(([, names]) => !Object.keys(names).length);
  part(".still").remove();
  part(".live").removeAttribute("style");
  filter();
  show(position);
})();
