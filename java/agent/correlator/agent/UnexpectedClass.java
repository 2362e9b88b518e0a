package correlator.agent;

/** A class file is malformed, or is not what the patcher knows how to change. */
final class UnexpectedClass extends Exception {
    private static final long serialVersionUID = 1;

    UnexpectedClass(String reason) {
        super(reason);
    }
}
