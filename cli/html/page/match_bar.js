// What is highlighted on the timeline: a search, or the events of a link.
import { html, searchBox } from "brick/dom.js";
import { count, counted, duration } from "brick/format.js";
import { linkOf, outside, shownNs } from "brick/links.js";
import { Matches, search } from "brick/matches.js";

export class MatchBar {
  /** @param {import("brick/timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    const { app } = timeline;
    this.label = "";
    this.figures = "";
    this.box = searchBox(app, "search", "Search events", () => {
      app.address.set({ match: null });
      this.restore();
    });
    this.box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      // The keys are then the timeline's, where Enter goes on to the next match.
      event.preventDefault();
      if (event.key === "Enter") this.next(event.shiftKey);
      timeline.canvas.focus({ preventScroll: true });
    });
    this.status = html("output", { "aria-label": "Matches" });
    this.element = html("span", { class: "matches", hidden: true },
      html("button", { "aria-label": "Previous match", onclick: () => this.next(true) }, "‹"),
      html("button", { "aria-label": "Next match", onclick: () => this.next(false) }, "›"),
      html("button", { "aria-label": "Clear the matches", onclick: () => this.highlight("") }, "×"), this.status);
  }

  /** Highlights what the address says. */
  restore() {
    const { app: { address }, run, scene } = this.timeline;
    const query = address.get("search");
    if (this.box.value !== query) this.box.value = query;
    const link = query.trim() ? { label: "", ids: search(run, query) } : linkOf(run, address.get("match"));
    scene.matches = link ? new Matches(run, link.ids) : null;
    this.label = link?.label ?? "";
    // What a search finds may lie inside each other, so it has no sum.
    this.figures = !link || query.trim() ? ""
      : [`, ${duration(shownNs(run, link))}`, outside(run, link)].filter(Boolean).join(" · ");
    this.update();
    this.timeline.redraw();
  }

  /** @param {string} key That of a link, or "" for nothing. */
  highlight(key) {
    this.timeline.app.address.set({ search: null, match: key });
    this.restore();
  }

  /** Goes on from the selected event if it is in sight, and else from the edge of the view. @param {boolean} back */
  next(back) {
    const { app: { address }, run, view, scene: { matches, selected } } = this.timeline;
    if (!matches?.ids.length) return;
    if (matches.rank(selected) === 0) address.push("timeline");
    const isInSight = selected !== null && run.end(selected) >= view.start && run.start[selected] <= view.end;
    this.timeline.visit(matches.next(isInSight ? selected : null, back ? view.end : view.start, back));
  }

  update() {
    const { matches, selected } = this.timeline.scene;
    this.element.hidden = !matches;
    if (!matches) return;
    const { label } = this;
    const rank = matches.rank(selected);
    this.status.replaceChildren(html("span", { title: label }, label), `${label && ": "}${
      rank > 0 ? `${count(rank)} of ` : ""}${counted(matches.ids.length, "match", "matches")}${this.figures}`);
  }
}
