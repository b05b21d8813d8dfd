// Puts the server's faults in a form's own words.

/** They read like "campaign `sale`: creative `hero`: `landing_url`: …". Marks the controls that they name, and returns them with those labels. */
export function locate(form: HTMLFormElement, faults: string): string {
  const fields = [...form.querySelectorAll<HTMLElement>("[data-key]")];
  fields.forEach((field) => field.classList.remove("faulty"));
  const lines = faults.split("\n").map((fault) => {
    const [, creative, key, rest] = /^[\w ]+ `[^`]*`: (?:creative `([^`]*)`: )?`(\w+)`:? (.*)$/s.exec(fault) ?? [];
    const named = fields.filter(
      (field) =>
        field.dataset.key?.split(" ").includes(key ?? "") &&
        field.closest<HTMLElement>(".creative")?.dataset.id === creative,
    );
    // `impressions` is in both goals, and the fault may quote the value that is meant.
    const field =
      named.find((it) => rest?.includes(`\`${it.querySelector("input")?.value}\``)) ??
      (named.length === 1 ? named[0] : undefined);
    field?.classList.add("faulty");
    return field
      ? `${field.querySelector("label, legend")?.textContent}${creative ? ` of \`${creative}\`` : ""}: ${rest}`
      : fault;
  });
  form.querySelector(".faulty")?.scrollIntoView({ block: "center" });
  return lines.join("\n");
}
