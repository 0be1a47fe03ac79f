#!/usr/bin/env bash
# Run a command beside a one-node Slurm from Debian's packages. It needs root.
# The cluster has its own network namespace with nothing but loopback, and its own process
# namespace, so that whatever it started ends with it.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
  if ! { command -v slurmctld && command -v slurmd && command -v munged && command -v ip; } >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      slurmctld slurmd slurm-client munge iproute2
  fi
  exec unshare --net --pid --fork --kill-child --mount-proc bash "$0" --inside "$@"
fi
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo # Name look-ups need one address beside 127.0.0.1.
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
head -c 1024 /dev/urandom >"$state/munge.key"
chmod 600 "$state/munge.key"
munged --force --socket="$state/munge.socket" --key-file="$state/munge.key" \
  --pid-file="$state/munge.pid" --log-file="$state/munge.log" --seed-file="$state/munge.seed"

host=$(hostname -s)
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=laprl
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
TaskPluginParam=Autobind=threads
GresTypes=gpu
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,bf_interval=2
MaxArraySize=3
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmctldParameters=preempt_send_user_signal
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:pretend:2 Features=fast State=UNKNOWN
PartitionName=low Nodes=ALL Default=YES PriorityTier=1 State=UP
PartitionName=high Nodes=ALL PriorityTier=2 State=UP
CONF
# Slurm hands out any device file as a GPU.
printf 'Name=gpu Type=pretend File=%s\n' /dev/zero /dev/full >"$state/gres.conf"
slurmctld
slurmd
for _ in $(seq 30); do
  [ "$(sinfo --noheader --partition=low --format=%t 2>/dev/null)" = idle ] && break
  sleep 1
done

"$@"
