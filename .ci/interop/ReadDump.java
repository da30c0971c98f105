import java.io.File;
import java.io.IOException;
import org.graalvm.visualvm.lib.jfluid.heap.Heap;
import org.graalvm.visualvm.lib.jfluid.heap.HeapFactory;
import org.graalvm.visualvm.lib.jfluid.heap.Instance;
import org.graalvm.visualvm.lib.jfluid.heap.JavaClass;
import org.graalvm.visualvm.lib.jfluid.heap.PrimitiveArrayInstance;

/** Prints what VisualVM finds in a dump of the heap_dump example: a key, a tab and a value on each line. */
class ReadDump {
    public static void main(String[] arguments) throws IOException {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        for (JavaClass type : heap.getAllClasses()) {
            print(type.getName(), type.getInstancesCount());
        }

        Instance root = heap.getGCRoots().iterator().next().getInstance();
        Instance book = field(field(root, "last_read"), "referent");
        print("number", book.getValueOfField("number"));
        print("rating", book.getValueOfField("rating"));
        StringBuilder title = new StringBuilder();
        for (String code : ((PrimitiveArrayInstance) field(field(book, "title"), "elements")).getValues()) {
            title.append((char) Integer.parseInt(code));
        }
        print("title", title);

        StringBuilder path = new StringBuilder();
        for (Instance step = book; !step.isGCRoot(); step = step.getNearestGCRootPointer()) {
            path.append(step.getJavaClass().getName()).append(" <- ");
        }
        print("path", path + root.getJavaClass().getName());
        print("array", book.getNearestGCRootPointer().getSize());
        print("retained", root.getRetainedSize());
        print("total", heap.getSummary().getTotalLiveBytes());
    }

    private static Instance field(Instance holder, String name) {
        return (Instance) holder.getValueOfField(name);
    }

    private static void print(String key, Object value) {
        System.out.println(key + "\t" + value);
    }
}
