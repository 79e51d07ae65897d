#!/usr/bin/env bash
# usage: run.sh MANDARIN_CORPUS JAPANESE_CORPUS HELD_OUT_CORPUS TRIALS...
# Each corpus is lhotse cuts, or any other input of `k2mdd detect`. The held-out one is correct
# Mandarin by speakers who are in no other.
. "$(dirname "$0")/../common.sh"
mandarin=${1:?give the Mandarin, Japanese and held-out corpora, then the trial tables}
runs=(dnn-1 mt-attribute-1 mt-monophone-1 {mt,ml,ml-mt}-{1,2,3})

if stage 1; then
  train japanese-aligner "$2" --config "$here/../default/conf/aligner.toml" \
    --config "$here/conf/japanese-aligner.toml"
  python "$here/change_prompts.py" "$3" "$work"
fi

if stage 2; then
  for run in "${runs[@]}"; do
    options=(--config "$here/conf/systems/${run%-*}.toml" --seed "${run##*-}")
    [[ $run != ml* ]] || options+=(--partner "$2" --partner-aligner "$work/japanese-aligner/model")
    train "$run" "$mandarin" "${sizes[@]}" "${options[@]}"
  done
fi

if stage 3; then
  for run in "${runs[@]}"; do
    [[ $run != *-1 ]] || echo "$run" $(k2mdd model test "$work/native.tsv" --model "$work/$run/model" | tail -4)
  done | tee "$work/results-native.txt"
fi

if stage 4; then
  for trials in "${@:4}"; do compare_on "$trials" --tune-on "$work/tuning.tsv"; done
fi
