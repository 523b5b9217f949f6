# Does your reward beat a random one? Adds that control to any experiment
# python run.py sweep=random_control model=qwen2.5-1.5b data=gsm8k reward=math
type: adastop

space:
  reward: [_given_, random]

objective: eval/pass_at_1 # by the task's verifier, whatever reward is trained
seeds_per_round: 5 # with fewer, the first of three rounds could never decide
max_rounds: 3
parallel: 10
