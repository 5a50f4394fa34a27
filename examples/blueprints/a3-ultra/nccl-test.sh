# Runs in every pod of the NCCL test. The first one starts a rank per GPU on all of them, over SSH.
set -e
/sbin/ldconfig
/scripts/container_entry.sh daemon &
[ "$JOB_COMPLETION_INDEX" = 0 ] || exec sleep infinity

remote="ssh -p 222 -o StrictHostKeyChecking=no -o LogLevel=ERROR"
for ((index = 0; index < NODES; index++)); do
  host="$JOBSET-node-0-$index.$JOBSET"
  until $remote "$host" true; do sleep 2; done
  echo "$host slots=8" >>/tmp/hosts
done

export NCCL_NET=gIB
source /usr/local/gib/scripts/set_nccl_env.sh
passed=()
for name in "${!NCCL_@}" LD_LIBRARY_PATH PATH; do passed+=(-x "$name"); done

mpirun --allow-run-as-root --hostfile /tmp/hosts --bind-to none "${passed[@]}" \
  --mca plm_rsh_agent "$remote" --mca plm_rsh_no_tree_spawn 1 --mca orte_keep_fqdn_hostnames 1 \
  --mca btl self,tcp --mca btl_tcp_if_include eth0 \
  /third_party/nccl-tests/build/all_gather_perf -b 1K -e 8G -f 2 -g 1
