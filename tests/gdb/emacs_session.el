;;; Debugs saxpy with Emacs's `M-x gdb', and prints what its buffers show.  -*- lexical-binding: t -*-
;; emacs -Q --batch -l THIS_FILE, with gdb's command line in $GDB_LINE and saxpy.cu in $SOURCE.

(require 'gdb-mi)

(defun text (kind)
  "The text of gdb-mi's buffer of KIND."
  (with-current-buffer (gdb-get-buffer-create kind)
    (buffer-substring-no-properties (point-min) (point-max))))

(defun await (what check)
  "Let Emacs work until it has no request pending and CHECK returns something, and print that."
  (let ((deadline (+ (float-time) (string-to-number (getenv "PATIENCE")))) found)
    (while (not (and (null gdb-handler-list) (setq found (funcall check))))
      (when (> (float-time) deadline)
        (message "No %s in:\n%s\n%s\n%s" what
                 (with-current-buffer gud-comint-buffer (buffer-string))
                 (text 'gdb-threads-buffer) (text 'gdb-locals-buffer))
        (kill-emacs 1))
      (accept-process-output nil 0.05))
    (princ (format "%s: %s\n" what found))))

(defun shown (kind pattern)
  "The first group of PATTERN in the buffer of KIND."
  (let ((all (text kind)))
    (and (string-match pattern all) (match-string 1 all))))

(defun arrow ()
  "The source line that has the arrow."
  (when-let ((buffer (and gud-overlay-arrow-position (marker-buffer gud-overlay-arrow-position))))
    (with-current-buffer buffer (line-number-at-pos gud-overlay-arrow-position))))

(defun type-in (command)
  (with-current-buffer gud-comint-buffer
    (goto-char (point-max))
    (insert command)
    (comint-send-input)))

(gdb (getenv "GDB_LINE"))
(await "ready" (lambda () (not gdb-first-prompt)))
(mapc #'text '(gdb-threads-buffer gdb-locals-buffer gdb-stack-buffer gdb-breakpoints-buffer))

(find-file (getenv "SOURCE"))
(forward-line 16)
(gud-break 1)
(await "breakpoint" (lambda () (shown 'gdb-breakpoints-buffer "^\\([0-9]+\\) ")))

(type-in "run")
(await "stop" #'arrow)
(await "function" (lambda () (shown 'gdb-stack-buffer "0 in \\(saxpy\\)")))

(type-in "cuda thread 37")
(await "i" (lambda () (shown 'gdb-locals-buffer "\\bi +\\(37\\)\\b")))

(type-in "delete")
(await "deleted" (lambda () (null gdb-breakpoints-list)))
(gud-next 1)
(await "next" (lambda () (and (/= (arrow) 17) (arrow))))
(await "acc" (lambda () (shown 'gdb-locals-buffer "\\bacc +\\(41.5\\)")))

(gud-cont 1)
(await "output" (lambda () (shown 'gdb-inferior-io "\\(y.5.=.*err=[0-9]+\\)")))
(await "ended" (lambda () (not gdb-active-process)))
