// Opens the folds that a link or a printer needs, and fits tables and figures to the screen.
// Without it the page still reads, and a wide table scrolls sideways.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const isShown = (element) => !element.closest("details:not([open])");

  // A table that is too wide is set tighter. If that is not enough, each row becomes a list.
  function fitTables() {
    const boxes = all(".fitted").filter(isShown);
    const tooWide = () => boxes.filter((box) => box.scrollWidth > box.clientWidth);
    for (const box of boxes) box.classList.remove("tight", "stacked");
    for (const box of tooWide()) box.classList.add("tight");
    for (const box of tooWide()) box.classList.replace("tight", "stacked");
  }

  // "Enlarge" is offered only where the screen has shrunk an image by a tenth or more.
  function fitFigures() {
    for (const figure of all("figure.image").filter(isShown)) {
      const image = figure.querySelector("img");
      const fullWidth = Number(image.getAttribute("width")) || image.naturalWidth;
      figure.querySelector("button").hidden = figure.clientWidth > 0.9 * fullWidth;
    }
  }

  function fit() {
    fitTables();
    fitFigures();
  }

  function reveal(hash) {
    const target = document.getElementById(hash.slice(1));
    if (!target) return;
    const ownFold = target.querySelector(":scope > details.appendix");
    const fold = ownFold ?? target.closest("details.appendix");
    if (!fold) return;
    fold.open = true;
    fit();
    target.scrollIntoView();
  }

  for (const button of all("figure.image button")) {
    button.addEventListener("click", () => {
      const isEnlarged = button.parentElement.classList.toggle("enlarged");
      button.setAttribute("aria-pressed", isEnlarged);
    });
  }

  // A click is heard too, as a link to where the page already is changes no address.
  for (const link of all('a[href^="#"]')) link.addEventListener("click", () => reveal(link.hash));
  addEventListener("hashchange", () => reveal(location.hash));

  let openedForPrint = [];
  addEventListener("beforeprint", () => {
    openedForPrint = all("details:is(.appendix, .claims):not([open])");
    for (const fold of openedForPrint) fold.open = true;
  });
  addEventListener("afterprint", () => {
    for (const fold of openedForPrint) fold.open = false;
  });

  for (const fold of all("details:not(.code)")) fold.addEventListener("toggle", fit);
  addEventListener("resize", fit);
  addEventListener("load", fit);
  fit();
  reveal(location.hash);
})();
