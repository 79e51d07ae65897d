#!/usr/bin/env bash
# usage: run.sh CORPUS [PHONE_SCORES_CSV]
# SYSTEMS chooses among tdnn and whisper.
. "$(dirname "$0")/../common.sh"
corpus=${1:?give the folder of speechocean762}

if stage 1; then python "$here/prepare.py" "$corpus" "$work" "${@:2}"; fi

for system in ${SYSTEMS:-tdnn whisper}; do
  run=$work/$system
  if stage 2 && [[ $system == tdnn ]]; then
    train aligner "$work/train.tsv" --config "$here/conf/aligner.toml"
    train tdnn "$work/clean.tsv" --config "$here/conf/tdnn.toml" --aligner "$work/aligner/model"
  elif stage 2; then
    train "$system" "$work/clean.tsv" --config "$here/conf/$system.toml"
  fi

  if stage 3; then
    for split in train test; do
      time k2mdd encode "$work/$split.tsv" --model "$run/model" -o "$run/$split.jsonl.gz" --overwrite
    done
  fi

  if stage 4; then
    for scorer in graphs gop smoothed; do
      options=(--scorer $scorer)
      [[ $scorer != smoothed ]] || options=(--scorer gop --smoothing 1)
      k2mdd fit-ratings "$run/train.jsonl.gz" --ratings "$work/train.tsv" --wrong-below 0.5 \
        --model "$run/model" "${options[@]}" --grammar "$here/conf/grammar.toml" \
        -o "$run/$scorer" --overwrite
      k2mdd detect "$run/test.jsonl.gz" --model "$run/$scorer" --grammar "$here/conf/grammar.toml" \
        -o "$run/$scorer.jsonl" --jobs 1 --overwrite
      k2mdd evaluate "$run/$scorer.jsonl" "$work/test.tsv" --wrong-below 0.5 |
        tee "$run/results-$scorer.txt"
    done
  fi
done
