#!/usr/bin/env bash
# usage: english.sh [--stage N] [--stop-stage N] [--system NAME] TABLES MANDARIN SPEECHOCEAN762
# Duan's experiment on real learners. TABLES is the folder that stage 1 of ../speechocean762/run.sh
# wrote, and MANDARIN is native speech. Systems are named as for run.sh; the default is all twelve.
WORK=${WORK:-$(dirname "$0")/exp/english}
. "$(dirname "$0")/../common.sh"
(($# == 3)) || fail "give the folder of tables, the Mandarin corpus, and speechocean762"
read -ra runs <<<"${SYSTEMS:-$(echo {dnn,mt,ml,ml-mt}-{1,2,3})}"

if stage 1; then
  for run in "${runs[@]}"; do
    options=(--config "$here/conf/systems/${run%-*}.toml" --config "$here/conf/english.toml")
    if [[ $run == ml* ]]; then
      options+=(--config "$here/conf/mandarin-partner.toml" --partner "$2" --partner-aligner cmn)
    fi
    train "$run" "$1/native.tsv" "${sizes[@]}" "${options[@]}" --seed "${run##*-}" --aligner eng
  done
fi

if stage 2; then python "$here/on_learners.py" "$1" "$3" "$work" | tee "$work/results.md"; fi
