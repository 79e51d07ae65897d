#!/usr/bin/env bash
# usage: run.sh CORPUS_TABLE [TRIALS...]
# Trains and calibrates the shipped model, into $WORK/calibrated.
. "$(dirname "$0")/../common.sh"
table=${1:?give the table of the training corpus, then any trial tables}

if stage 1; then python "$here/split.py" "$table" "$work"; fi

if stage 2; then
  train aligner "$work/train.tsv" --config "$here/conf/aligner.toml"
  full=("$work/train.tsv" --config "$here/conf/network.toml")
  train first "${full[@]}" --config "$here/conf/first.toml" --aligner "$work/aligner/model"
  train second "${full[@]}" --config "$here/conf/second.toml" --aligner "$work/first/model" \
    --start-from "$work/first"
  train final "${full[@]}" --config "$here/conf/final.toml" --aligner "$work/second/model" \
    --start-from "$work/second"
fi

if stage 3; then
  k2mdd calibrate "$work/held-out.tsv" --model "$work/final/model" --method prompt \
    --trials 400 -o "$work/calibrated" --overwrite
fi

if stage 4; then
  for trials in "${@:2}"; do
    results=$work/results-$(basename "$(dirname "$trials")")
    k2mdd detect "$trials" --model "$work/calibrated" -o "$results.jsonl" --overwrite
    k2mdd evaluate "$results.jsonl" "$trials" | tee "$results.txt"
  done
  python "$here/analyse.py" "$work" "${@:2}" | tee "$work/analysis.txt"
fi

if stage 5; then python "$here/ablate.py" "$work" "${@:2}" | tee "$work/ablation.txt"; fi
