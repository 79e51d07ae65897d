# Sourced by each run.sh. WORK is where a recipe writes, FEATURES a cache that recipes can share,
# and STAGE the first stage to run. Finished training is not repeated, and other training resumes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=${WORK:-$here/exp}
features=${FEATURES:-$work/features}
mkdir -p "$work"

stage() { ((${STAGE:-0} <= $1 && $1 <= ${STOP_STAGE:-99})); }

# train NAME CORPUS [OPTION...]
train() {
  [[ -e $work/$1/done ]] && return
  k2mdd train "$2" -o "$work/$1" --features "$features" "${@:3}"
  touch "$work/$1/done"
}

# The papers' recipes: SIZE=full for their sizes.
sizes=(--config "$here/conf/full.toml")
[[ ${SIZE:-reduced} == full ]] || sizes+=(--config "$here/conf/reduced.toml")

# compare_on TRIALS [OPTION...]: the tables go to $work/results-FOLDER.txt.
compare_on() {
  local name
  name=results-$(basename "$(dirname "$1")")
  cp "$here/conf/plan.toml" "$work"
  k2mdd compare "$work/plan.toml" "$@" -o "$work/$name" --overwrite | tee "$work/$name.txt"
}
