"""Operations on the trials of a `TrialStore`: update, import, recover, correct, export and chart.

Each takes a store and, where it needs them, `StoreOptions` and a `ProgressCallback`. The callback may raise an
exception to cancel the operation.
"""
