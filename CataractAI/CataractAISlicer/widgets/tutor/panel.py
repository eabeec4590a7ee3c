"""The tab widget of the CataractTutor module."""

import qt

from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets.panel import Panel
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.tutor.cohort import CohortTab
from CataractAISlicer.widgets.tutor.grading import GradingTab
from CataractAISlicer.widgets.tutor.models import ModelsTab
from CataractAISlicer.widgets.tutor.session import SessionTab
from CataractAISlicer.widgets.tutor.trials import TrialsTab


class TutorPanel:
    """The five tabs. Only the current one is reloaded, and only it and the session tab are refreshed."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self.session_tab = SessionTab(logic, status_bar, self._replay_trial)
        self.trials_tab = TrialsTab(logic, status_bar)
        self.grading_tab = GradingTab(logic, status_bar)
        self.cohort_tab = CohortTab(logic, status_bar)
        self.models_tab = ModelsTab(logic, status_bar)
        self.widget = qt.QTabWidget()
        self._tabs: list[Panel] = []
        self._add_tab(self.session_tab, "Practise")
        self._add_tab(self.trials_tab, "Review")
        self._add_tab(self.grading_tab, "Grade")
        self._add_tab(self.cohort_tab, "Trainees")
        self._add_tab(self.models_tab, "Models")
        self.widget.connect("currentChanged(int)", lambda _: status_bar.run_action(self.reload))

    def reload(self) -> None:
        self._get_current_tab().reload()

    def refresh(self) -> None:
        self.session_tab.refresh()  # its shortcuts work on every tab
        if (tab := self._get_current_tab()) is not self.session_tab:
            tab.refresh()

    def _add_tab(self, tab: Panel, title: str) -> None:
        self._tabs.append(tab)
        self.widget.addTab(tab.widget, title)
        tab.refresh()

    def _get_current_tab(self) -> Panel:
        return self._tabs[self.widget.currentIndex]

    def _replay_trial(self, trial_id: str, time: float) -> None:
        self.widget.setCurrentWidget(self.trials_tab.widget)
        self.trials_tab.replay_trial(trial_id, time)
