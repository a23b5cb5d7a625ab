// Turns the list of examples around this script into a browser that shows one at a time.
(() => {
  const root = document.currentScript.closest(".example-browser");
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const control = (name) => root.querySelector(`[name=${name}]`);
  const examples = all(".example");
  let at = 0;

  function matches(example) {
    const category = control("category").value;
    const outcomes = example.dataset.outcomes.split(" ");
    return (
      (!category || all(".category", example).some((tag) => tag.textContent === category)) &&
      all("[name=system]").every((menu, i) => !menu.value || menu.value === outcomes[i])
    );
  }

  function draw(position) {
    const found = examples.filter(matches);
    at = found.length ? (position + found.length) % found.length : 0;
    for (const example of examples) {
      example.open = example === found[at];
      example.hidden = !example.open;
    }
    control("previous").disabled = control("next").disabled = found.length < 2;
    root.querySelector("output").textContent = found.length ? `${at + 1} of ${found.length}` : "No example matches.";
    root.classList.toggle("nameless", !control("names")?.checked);
  }

  all("select").forEach((menu) => menu.addEventListener("change", () => draw(0)));
  control("names")?.addEventListener("change", () => draw(at));
  control("previous").addEventListener("click", () => draw(at - 1));
  control("next").addEventListener("click", () => draw(at + 1));
  root.querySelector(".controls").removeAttribute("style");
  draw(0);
})();
