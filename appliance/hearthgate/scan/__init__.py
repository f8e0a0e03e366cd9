"""Scoring pictures and video frames in supervised subprocesses.

Decoders read hostile bytes, so they run apart from the proxy, in a sandbox, where a crash or a hang costs
one picture at most. The proxy's process is the *supervisor*. A *worker* is a subprocess that decodes and
scores, and a *job* is one thing that a worker is asked to do.

    Scanner --job--> WorkerPool --job--> worker (`sandboxed`)  decodes, and runs the model on the CPU
                         |     <-tensor-                       or, while a Coral works, asks for its outputs
                       Coral  --tensor--> `coral.main`         the one process that opens the Edge TPU
         SecondOpinionProcess --pixels-> the one process with the larger network, for what would be blocked

Tensors pass through the supervisor, which holds every deadline, so a worker needs no socket.

    current     `CurrentScanner` follows the model in use, and reports the status
    scanner     `Scanner` answers from its cache, or queues a job
    video       `VideoReader` puts the video filter's questions as jobs
    documents   `DocumentReader` has a PDF or an archive opened, within `document_limits`
    files       scans files on disk, for commands
    recent      blocked pictures and thumbnails, for the Review and Learn pages
    fair_cache  what holds those, so that no device crowds out another
    pool        `WorkerPool` feeds the workers, and replaces one that dies, hangs or goes wrong
    queue       takes jobs from each device in turn
    card_check  shows the workers the test cards
    worker      the supervisor's handle on one worker
    process     the supervisor's end of a subprocess's pipes
    pipe        the subprocess's end of them
    protocol    the typed messages that cross them
    second_opinion, shared_network  supervise the second network's process; what that shares with the Coral's
    coral       the Edge TPU's process, and its supervision
    sandboxed   the code that runs inside a worker; no other module imports it
"""
