// Submits the API reference page's forms and displays the responses.
for (const form of document.querySelectorAll("form[data-method]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    let path = form.dataset.path;
    const query = new URLSearchParams();
    for (const { name, value, dataset } of form.querySelectorAll("[data-in]")) {
      if (dataset.in === "path") path = path.replace(`{${name}}`, encodeURIComponent(value));
      else for (const line of value.split("\n").filter(Boolean)) query.append(name, line);
    }
    const url = query.size ? `${path}?${query}` : path;
    const { method } = form.dataset;
    const body = form.querySelector("[data-type]");
    const headers = body ? { "Content-Type": body.dataset.type } : {};
    const output = form.querySelector("pre");
    try {
      const response = await fetch(url, { method, body: body?.value, headers });
      const isJson = response.status !== 204 && response.headers.get("Content-Type")?.includes("json");
      const text = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
      output.textContent = `${method} ${url}\n${response.status} ${response.statusText}\n\n${text}`;
    } catch (error) {
      output.textContent = `No answer: ${error.message}`;
    }
    output.hidden = false;
  });
}
