// Runs ahead of MLflow's own scripts, and fills in what MLflow keeps in the browser.
// A link to a saved view would not do: MLflow drops such a view at every reload, and whenever its side panel moves.
function prepare(experiments) {
  const read = (key) => JSON.parse(localStorage.getItem(key));
  const write = (key, value) => localStorage.setItem(key, JSON.stringify(value));

  // A cookie holds the secret now, so it need not stay in the address bar, from where it would be copied on.
  history.replaceState(null, "", location.pathname + location.hash);

  // This server leaves MLflow's assistant out, so neither its panel nor its button is shown.
  document.head.insertAdjacentHTML("beforeend", "<style>button[data-assistant-ui] { display: none }</style>");
  write("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
  write("mlflow.workflowType_v1", read("mlflow.workflowType_v1") ?? "machine_learning");

  for (const { id, created, view, studies } of experiments) {
    const key = `MLflowLocalStorage-1.1-ExperimentPage-${JSON.stringify([id])}-ReactComponentState`;
    // Each column is offered once, so that one which the user has removed stays away.
    const offeredKey = `baton.offered.${id}.${created}`;
    const offered = read(offeredKey);
    const state = offered && read(key) ? read(key) : view;
    const added = view.selectedColumns.filter((column) => !offered?.includes(column));
    write(key, {
      ...state,
      selectedColumns: [...new Set([...state.selectedColumns, ...added])],
      columnWidths: { ...view.columnWidths, ...state.columnWidths },
      // Runs that are folded away are left out of the charts.
      runsExpanded: { ...Object.fromEntries(studies.map((run) => [run, true])), ...state.runsExpanded },
    });
    write(offeredKey, [...(offered ?? []), ...added]);
  }
  if (!location.hash && experiments.length) location.replace(`#/experiments/${experiments[0].id}/runs`);
}
