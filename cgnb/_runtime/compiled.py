"""This module offers every name that Python uses from the compiled modules.

Each compiled module is loaded when one of its names is first used. compiled.pyi has the signatures.
"""

from importlib import import_module

_NAMES = {
    # src/core
    "jobs": "Job check_n_jobs openmp_limit",
    "memory": "all_finite all_normal",
    "sharing": "FREE_THREADED Turn lazy stop_counting",
    # src/input
    "arrow": "ArrowStream",
    "cells": "RowCoder read_lists",
    "characters": "casefold count_letters normalize space_out",
    "columns": "ChunkedColumn column_of",
    "distinct": "Distinct Hashing stable_hashes",
    "labels": "LabelCodes NearbyIntegers take_objects",
    "numerals": "CURRENCY_SIGNS",
    "row_hashes": "RowHashing first_equal",
    "rows": "Dense DuplicateSearch Rows Sparse readable",
    "spellings": "MARKERS Spelling TRUTHS classify_text is_period is_placeholder",
    "tokens": "hash_pairs_and_grams trace_tokens",
    "witnesses": "DIFFERENT_ROWS ROW_HAS_NUMBER RowWitnesses UNKNOWN_ROWS",
    "words": "DeferredScorer TextScorer Vocabulary WordScorer hash_words",
    # src/train
    "binning": "MOST_BIN_COUNT USUAL_BIN_COUNT add_pieces blend_typicals draw_bins find_crowded_classes most_bins_for "
    "rows_per_weight subtract_pieces",
    "bins": "LARGEST_BINNED sparse_counts sum_entries",
    "clusters": "Gathering",
    "counts": "CategoryCounting DenseCounts add_by_class plan_sparse_counts",
    "entries": "add_entries count_entries move_entries",
    "forgetting": "DIAGONAL_TOLERANCE LARGEST_EXACT OUTLIER_FALL RESIDUE SLACK TOLERANCE loses_typical "
    "merge_precisely norm_of row_weight_of sums_less typical_after",
    "gamma": "log_peak solve_for_shape",
    "guards": "few_rows_shrinkage find_flags",
    "histograms": "DISTINCT_ROWS PieceCounting first_edges gather_entries smooth_by_rank",
    "log_tables": "ComplementLogShares LogOdds LogShares",
    "moments": "DenseMoments SparseMoments merge_moments",
    "scatter": "DenseScatter",
    "smoothing": "smooth",
    "training": "LabelledRows LargestWeight TrainingJob",
    "values": "LEAST_NAMED_VALUES LEAST_VALUE_ROWS ValueCounting ValueTable table_of value_votes",
    # src/score
    "decisions": "Decision cheapest_action plain_costs",
    "linear": "LinearTerm",
    "lookup": "FURTHEST_KNOT KERNEL_REACH KNOT_STEPS KnotTerm CategoryTerm ValueTerm",
    "mixture": "Curves MixtureTerm N_CLUSTERS N_COORDINATES N_KNOTS",
    "normal": "NormalTerm SparseNormalTerm",
    "quadratic": "QuadraticTerm",
    "scorer": "Prediction Scorer log_priors",
    "shifting": "ShiftedScores",
    "tempering": "HeldOutLoss LARGEST_LOSS N_CANDIDATES N_TEMPERATURES NormalLosses ScorerLoss",
    "term": "Term log_ratios",
    "token_votes": "TokenScorer TokenTable",
    "top": "TopClasses top_of_row",
    "votes": "HeldOutVoting Voter Voting",
    # src/live
    "learner": "Learner LiveTerm",
    "live_counts": "LiveBernoulli LiveComplement LiveCategories LiveMultinomial",
    "live_dates": "LiveDates",
    "live_densities": "LiveDensities",
    "live_moments": "LiveGamma LiveMoments LiveNormal LivePoisson LiveScatter",
    "live_texts": "LiveTokens LiveWords",
    "live_values": "LiveValues",
    # src/loops
    "loops": "Output Rule",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    """Import the compiled module that defines the name, and return the object of that name."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"cgnb._runtime.{_HOMES[name]}"), name)
    return found
