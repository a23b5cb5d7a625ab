// Filters, lists and draws the questions that browser.py put beside this script.
// It draws a passage as passages.passage_html does.
(() => {
  const root = document.currentScript.closest(".example-browser");
  const part = (selector) => root.querySelector(selector);
  const control = (name) => part(`[name=${name}]`);
  const content = JSON.parse(part('script[type="application/json"]').textContent);
  const { about, passages, questions } = content;
  const inputs = [...root.querySelectorAll("input, select")];
  const outcomeMenus = [...root.querySelectorAll("[name=system]")];
  const list = part(".matches");
  const view = part(".example");
  const MOST_TIES = 3; // that are named
  let found = [];
  let current = 0;

  const isMarker = (token) => /^@entity\d+$/.test(token);

  // Text goes in as text nodes only.
  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    element.className = className;
    element.append(...children);
    return element;
  }

  function joined(items, separator) {
    return items.flatMap((item) => [separator, item]).slice(1);
  }

  // Searching

  // Search compares whole words, with or without a leading @. A punctuation mark counts as a word,
  // and so does a letter of a script that has no spaces.
  const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[\p{L}\p{M}\p{N}]+|\S/gu;

  function wordsOf(text) {
    const plain = text.normalize().toLowerCase().replace(/@(?=\p{L})/gu, " ");
    return plain.match(WORD) ?? [];
  }

  // With a space on each side of every word, a search for text is a search for whole words.
  const padded = (words) => ` ${words.join(" ")} `;
  const searchable = (texts) => texts.map((text) => padded(wordsOf(text))).join("\n");
  const passageTexts = passages.map(([text, names]) => searchable([text, ...Object.values(names)]));

  // Each word that was typed, and each phrase in quotation marks, as a list of words.
  function searchTerms() {
    const typed = control("words").value.replace(/[“”„«»]/g, '"');
    const terms = typed.match(/"[^"]*"?|[^\s"]+/g) ?? [];
    return terms.map((term) => wordsOf(term.replaceAll('"', ""))).filter((words) => words.length);
  }

  // The positions of the tokens that are part of a match, or whose name holds one.
  function hits(tokens, names) {
    const words = [];
    tokens.forEach((token, position) => {
      for (const word of wordsOf(token)) words.push({ word, position });
    });
    const positions = new Set();
    for (const term of searchTerms()) {
      for (let start = 0; start + term.length <= words.length; start++) {
        const stretch = words.slice(start, start + term.length);
        if (stretch.every(({ word }, i) => word === term[i])) {
          for (const { position } of stretch) positions.add(position);
        }
      }
      tokens.forEach((token, position) => {
        const name = isMarker(token) && names[token];
        if (name && searchable([name]).includes(padded(term))) positions.add(position);
      });
    }
    return positions;
  }

  function hasOutcome(question, menu, system) {
    if (!menu.value) return true;
    const choice = question.choices[system];
    const wantsRight = menu.value === "1";
    return choice !== null && question.answers.includes(choice) === wantsRight;
  }

  function filter() {
    const sought = searchTerms().map(padded);
    const kind = about.kinds[control("category").value];
    found = questions.filter((question) => {
      if (kind && !question.kinds.includes(kind)) return false;
      if (!outcomeMenus.every((menu, system) => hasOutcome(question, menu, system))) return false;
      const own = searchable([question.question, question.id]);
      const passage = passageTexts[question.passage];
      return sought.every((term) => own.includes(term) || passage.includes(term));
    });

    const items = document.createDocumentFragment();
    found.forEach((question, position) => {
      const item = make("li", "", question.question);
      item.id = `example-${root.dataset.key}-${position}`;
      item.setAttribute("role", "option");
      item.addEventListener("click", () => showInPlace(position));
      items.append(item);
    });
    list.replaceChildren(items);
    list.hidden = !found.length;
  }

  // Drawing a question

  function drawToken(question, token, isHit = false) {
    const shown = isHit ? make("mark", "", token) : token;
    if (token === "@placeholder") return make("span", "gap", shown);
    if (!isMarker(token)) return shown;
    const chip = make("span", "entity", shown);
    const [, names] = passages[question.passage];
    if (control("names").checked && names[token]) chip.append(` (${names[token]})`);
    chip.style.background = question.colours[token] ?? "";
    chip.classList.toggle("answer", question.answers.includes(token));
    chip.classList.toggle("chosen", question.choices.includes(token));
    return chip;
  }

  function drawText(question, text) {
    const [, names] = passages[question.passage];
    const tokens = text.split(" ");
    const positions = hits(tokens, names);
    return tokens.map((token, position) => drawToken(question, token, positions.has(position)));
  }

  function drawPassage(question) {
    const [text] = passages[question.passage];
    const tokens = drawText(question, text);
    const [, marks] = question.attention ?? [null, []];
    for (const [position, thickness, weight] of marks) {
      const bar = make("span", "attended", tokens[position]);
      bar.style.borderTopWidth = `${thickness}px`;
      tokens[position] = make("span", "", bar);
      if (weight) tokens[position].append(make("span", "weight", weight));
    }
    const paragraph = make("p", "");
    for (const token of tokens) paragraph.append(token, " ");
    return paragraph;
  }

  // Such as "wrong, in a tie with @entity3".
  function outcomeOf(question, system) {
    const outcome = question.answers.includes(question.choices[system]) ? "right" : "wrong";
    const tied = question.ties[system];
    if (!tied.length) return outcome;
    const others = tied.length > MOST_TIES ? `${tied.length} others` : tied.join(", ");
    return `${outcome}, in a tie with ${others}`;
  }

  function drawOutcomes(question) {
    const entry = (who, ...what) => make("span", "outcome", make("b", "", `${who}:`), " ", ...what);
    const answers = question.answers.map((marker) => drawToken(question, marker));
    const entries = [entry("Answer", ...joined(answers, " or "))];
    question.choices.forEach((marker, system) => {
      if (marker === null) return;
      const choice = drawToken(question, marker || "no answer");
      entries.push(entry(about.systems[system], choice, ` (${outcomeOf(question, system)})`));
    });
    return make("p", "", ...joined(entries, " "));
  }

  function drawLegend(question) {
    const entries = [
      about.colourLegend,
      make("span", "answer", "the answer"),
      make("span", "chosen", "a system's choice"),
    ];
    if (question.attention) {
      const [system, , held] = question.attention;
      const name = about.systems[system];
      const text = ` of ${name}, thicker where heavier: the bars hold ${held} of it`;
      entries.push(make("span", "", make("span", "attended", "attention"), text));
    }
    return make("p", "", make("small", "", ...joined(entries, " · ")));
  }

  // Each of `candidates` is a marker, followed by what each template adds to its score.
  function drawContributions(question, [system, templates, candidates]) {
    const head = make("tr", "", make("td", ""));
    for (const [marker] of candidates) {
      let role = question.answers.includes(marker) ? "answer" : "rival";
      if (marker === question.choices[system]) role += ", chosen";
      if (question.ties[system].includes(marker)) role += ", tied";
      head.append(make("th", "", `${marker} (${role})`));
    }

    const body = make("tbody", "");
    function addRow(name, valueOf) {
      const row = make("tr", "", make("th", "", name));
      for (const [, ...shares] of candidates) {
        const value = valueOf(shares);
        row.append(make("td", "", (value < 0 ? "" : "+") + value.toFixed(2)));
      }
      body.append(row);
    }
    templates.split(" ").forEach((name, i) => {
      addRow(name.replaceAll("_", " "), (shares) => shares[i]);
    });
    addRow("total", (shares) => shares.reduce((sum, share) => sum + share));

    const caption = " what each template adds to the answer's score, and to its strongest rival's";
    return [
      make("p", "", make("b", "", `${about.systems[system]}:`), caption),
      make("table", "", make("thead", "", head), body),
    ];
  }

  function drawQuestion(question) {
    const source = make("small", "", `${question.id}; ${about.splits[question.split]}`);
    const words = joined(drawText(question, question.question), " ");
    const passage = make("div", "passage");
    passage.append(
      make("p", "", make("b", "", "Question:"), " ", ...words),
      drawOutcomes(question),
      drawPassage(question),
      drawLegend(question),
    );
    return [
      make("p", "", make("b", "", question.kinds.join("; ")), " ", source),
      passage,
      ...question.shares.flatMap((shares) => drawContributions(question, shares)),
    ];
  }

  // Moving through the matches

  function show(position) {
    part("[aria-selected]")?.removeAttribute("aria-selected");
    control("previous").disabled = found.length < 2;
    control("next").disabled = found.length < 2;
    if (found.length) {
      current = (position + found.length) % found.length;
      select(list.children[current]);
      view.replaceChildren(...drawQuestion(found[current]));
      const count = (number) => number.toLocaleString("en");
      part("output").textContent = `${count(current + 1)} of ${count(found.length)}`;
    } else {
      current = 0;
      view.replaceChildren();
      part("output").textContent = "No example matches.";
    }
    save();
  }

  // Scrolls the list to an item, and leaves the page where it is.
  function select(item) {
    item.setAttribute("aria-selected", "true");
    list.setAttribute("aria-activedescendant", item.id);
    const lowest = item.offsetTop + item.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(item.offsetTop, Math.max(list.scrollTop, lowest));
  }

  // Nothing may move under the pointer. A shorter passage at the end of the page would pull the
  // page down, so the view keeps the part of the screen that it has.
  function showInPlace(position) {
    const { top, bottom } = view.getBoundingClientRect();
    view.style.minHeight = `${Math.max(0, Math.min(bottom, innerHeight) - top)}px`;
    show(position);
  }

  function onListKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const last = found.length - 1;
    const targets = {
      ArrowUp: current - 1,
      ArrowDown: current + 1,
      PageUp: current - 10,
      PageDown: current + 10,
      Home: 0,
      End: last,
    };
    if (event.key === "Enter") {
      event.preventDefault();
      view.focus({ preventScroll: true });
      view.scrollIntoView();
    } else if (event.key in targets) {
      event.preventDefault();
      showInPlace(Math.max(0, Math.min(last, targets[event.key])));
      // Show as much of the passage as keeps the list in view.
      if (view.getBoundingClientRect().bottom > innerHeight) part(".pager").scrollIntoView();
    }
  }

  // Back and reload return to the same filters and question, unless storage is forbidden.

  const stateOf = (input) => (input.type === "checkbox" ? "checked" : "value");

  function save() {
    const values = inputs.map((input) => input[stateOf(input)]);
    try {
      sessionStorage.setItem(root.dataset.key, JSON.stringify({ current, values }));
    } catch {
      // The next visit starts afresh.
    }
  }

  function restore() {
    try {
      const saved = JSON.parse(sessionStorage.getItem(root.dataset.key));
      inputs.forEach((input, i) => (input[stateOf(input)] = saved.values[i]));
      current = saved.current;
    } catch {
      // Nothing was saved, or it cannot be read.
    }
  }

  function onFilterChange() {
    filter();
    showInPlace(0);
  }

  control("words").addEventListener("input", onFilterChange);
  for (const menu of root.querySelectorAll("select")) {
    menu.addEventListener("change", onFilterChange);
  }
  control("names").addEventListener("change", () => showInPlace(current));
  control("previous").addEventListener("click", () => showInPlace(current - 1));
  control("next").addEventListener("click", () => showInPlace(current + 1));
  list.addEventListener("keydown", onListKey);

  const hasNames = passages.some(([, names]) => Object.keys(names).length);
  control("names").parentElement.hidden = !hasNames;
  part(".still").remove();
  part(".live").removeAttribute("style");
  restore();
  filter();
  show(current);
})();
