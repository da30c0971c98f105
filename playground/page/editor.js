// A text area with line numbers, which indents as a Lisp does.

class Editor {
  #area;
  #numbers;

  constructor(area, numbers) {
    this.#area = area;
    this.#numbers = numbers;
    area.addEventListener("input", () => this.#number());
    area.addEventListener("scroll", () => this.#number());
    area.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
      // Unlike setting the value, this can be undone.
      const indent = " ".repeat(indentAfter(area.value.slice(0, area.selectionStart)));
      if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
    });
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.#area.setSelectionRange(0, 0);
    this.#area.scrollTo(0, 0);
    this.#number();
  }

  // Only the lines in view have numbers.
  #number() {
    const height = parseFloat(getComputedStyle(this.#area).lineHeight);
    const first = Math.floor(this.#area.scrollTop / height);
    const count = Math.min(this.text.split("\n").length - first, Math.ceil(screen.height / height) + 1);
    this.#numbers.textContent = Array.from({ length: count }, (_, index) => first + index + 1).join("\n");
    this.#numbers.style.top = `${first * height - this.#area.scrollTop}px`;
    this.#numbers.style.paddingBottom = `${height}px`;
  }
}

// Two columns further in than the innermost list that `text` leaves open.
function indentAfter(text) {
  const open = [];
  for (const token of text.matchAll(/;.*|"(?:\\.|[^"\\])*"|#\\.|[()]/g)) {
    if (token[0] === "(") open.push(token.index);
    if (token[0] === ")") open.pop();
  }
  return open.length ? open.at(-1) - text.lastIndexOf("\n", open.at(-1)) + 1 : 0;
}
