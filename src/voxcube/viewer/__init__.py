"""The editor in the browser. `editor.Editor` holds its state and knows nothing of viser; `page.Page` shows it."""
